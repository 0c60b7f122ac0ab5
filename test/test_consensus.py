"""Several stand-in methods on one tracker, against each of them alone."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from helpers import SECOND, tracking
from story import Story, found

from xview_localizer.geometry.pose import Pose2, major_sigma_m
from xview_localizer.match import Mode


@dataclass(frozen=True)
class Method:
    """Sees the true place, moved by `bias_m`, five times a second."""

    error_m: float = 0.5  # per axis
    claimed_m: float = 0.8
    evidence: tuple = (2.0, 5.0)
    bias_m: float = 0.0
    wild: float = 0.0  # the share of frames with a sure answer at some random place
    active_s: tuple = (0, np.inf)
    seed: int = 0

    def __call__(self, nothing, truth):
        t_s, rng = nothing.stamp_ns / SECOND, np.random.default_rng([self.seed, nothing.stamp_ns])
        if nothing.stamp_ns % (SECOND // 5) or not self.active_s[0] <= t_s < self.active_s[1]:
            return None
        if not self.evidence:
            return replace(nothing, declined="it sees nothing")
        error = rng.normal((0, self.bias_m, 0), np.multiply(self.error_m, (1, 1, 0.02)))
        evidence = rng.uniform(*self.evidence)
        if rng.random() < self.wild:
            error, evidence = rng.uniform(-40, 40, 3), 5.0
        covariance = np.diag(np.multiply(self.claimed_m, (1, 1, 0.02))) ** 2
        return found(nothing, [Mode(Pose2.of(truth + error), covariance, evidence)])


SHARP = Method(0.2, 0.3, (4, 8), seed=1)
GOOD = Method(0.4, 0.7, seed=2)
MIDDLING = Method(0.6, 0.8, (0, 5))
ROUGH = Method(0.8, 0.7, seed=5)
POOR = Method(1.0, 1.0, (-5, 3), wild=0.2, seed=6)
BIASED = Method(0.4, 0.8, bias_m=2.0, seed=7)
DECLINING = Method(evidence=())
WILD = Method(0.2, 0.3, wild=1.0, seed=8)


class Outcome(NamedTuple):
    estimates: list
    share: float
    errors_m: list


@cache
def drive(*methods, seconds=25):
    named = dict(zip("abc", methods, strict=False))
    story = Story(methods=named, seconds=seconds, speed_m_s=9, scale=1.02, speed_noise=0.05)
    held = tracking(estimates := story.play())
    return Outcome(estimates, len(held) / len(estimates), list(map(story.error_m, held)))


@pytest.mark.parametrize(
    ("better", "other"),
    [(GOOD, POOR), (GOOD, ROUGH), (SHARP, BIASED), (GOOD, WILD)],
)
def test_two_methods_are_no_worse_than_the_better(better, other):
    alone, together = drive(better), drive(other, better)
    assert together.share >= max(alone.share, drive(other).share) > 0.7
    assert np.mean(together.errors_m) <= np.mean(alone.errors_m) + 0.01
    assert max(together.errors_m) < 3


def test_two_middling_methods_beat_either_but_claim_no_more_than_one():
    """Over several drives, as on any one a method may be lucky."""
    errors_m = []
    for seed in range(0, 10, 2):
        pair = replace(MIDDLING, seed=seed), replace(MIDDLING, seed=seed + 1)
        together, *each = outcomes = [drive(*m, seconds=15) for m in (pair, pair[:1], pair[1:])]
        errors_m.append([np.mean(one.errors_m) for one in outcomes])
        sigmas_m = [major_sigma_m(one.estimates[-1].covariance) for one in outcomes]
        assert together.share >= max(one.share for one in each)
        assert sigmas_m[0] >= min(sigmas_m[1:])
    together_m, *each_m = np.mean(errors_m, 0)
    assert together_m < 0.9 * min(each_m)


def test_method_that_declines_everything_changes_nothing():
    poses = [
        [e.map_from_base for e in drive(*each).estimates] for each in [(GOOD,), (DECLINING, GOOD)]
    ]
    assert poses[0] == poses[1]


def test_weak_evidence_for_one_wrong_place_does_not_add_up():
    misled = [Method(evidence=(0.5, 1.5), bias_m=12, seed=seed) for seed in range(3)]
    assert not drive(*misled, seconds=10).share
    assert drive(Method(evidence=(1.5, 4.5), bias_m=12), seconds=10).share


@pytest.mark.parametrize("claimed_m", [0.3, 0.7])
def test_method_that_is_sure_of_a_wrong_place_is_never_followed(claimed_m):
    """Nothing tells which of the two is right, so neither is."""
    wrong = Method(0.2, claimed_m, (4, 5), bias_m=12)
    assert drive(wrong, seconds=10).share > 0.7
    together = drive(wrong, GOOD, seconds=10)
    assert {each.state for each in together.estimates} == {"searching"}
    assert together.estimates[-1].reason == "a and b find different poses, 12 m apart"


def test_rival_ends_tracking_only_once_it_is_trusted_and_until_it_fades():
    rival = Method(bias_m=12, active_s=(5, 10))
    together = drive(GOOD, rival)
    states = [together.estimates[k].state for k in (64, 99, -1)]
    assert states == ["tracking", "searching", "tracking"]
    assert max(together.errors_m) < 1


def test_one_method_takes_over_from_another_whose_place_it_is_shown():
    def needs_a_guess(nothing, truth):
        if any(truth.near(pose, 3, 0.1) for pose in nothing.region.candidates):
            return GOOD(nothing, truth)
        return nothing

    assert not drive(needs_a_guess).share
    together = drive(replace(SHARP, active_s=(0, 8)), needs_a_guess)
    assert together.share == drive(SHARP).share
    assert together.estimates[-1].holders == ("b",)


def test_method_whose_sensor_has_died_cannot_hold_a_place_that_another_refutes():
    def shaken(nothing, truth):
        """From 8 s on, the vehicle is not where the odometry says."""
        return SHARP(nothing, truth @ Pose2(0, 10 * (nothing.stamp_ns > 8 * SECOND), 0))

    estimates = drive(replace(GOOD, active_s=(0, 6.5)), shaken, seconds=9).estimates
    assert estimates[80].holders == ("a", "b")
    assert not tracking(estimates[83:])


def test_reason_names_each_method_where_they_differ():
    assert drive(DECLINING, GOOD).estimates[2].reason == (
        "for a, no place on the map fits yet; for b, the map has agreed over 2 m of the 10 m needed"
    )
