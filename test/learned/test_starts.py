"""How soon a model that only corrects a nearby guess finds the vehicle, by a stand-in for one."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from helpers import SECOND, tracking
from story import Story

from xview_localizer.geometry.pose import Pose2, rotation
from xview_localizer.match import Match, Mode, SearchRegion, Spread
from xview_localizer.matchers.learned.starts import best_of, starts_over

BASIN = 20.0, math.radians(10)


@dataclass
class Corrector:
    """From outside its basin it lands anywhere nearby, and is now and then pleased with that."""

    seed: int
    hinted: bool = True
    evidence: tuple = (0.0, 5.0)
    error_m: float = 0.6  # per axis
    claimed_m: float = 0.85
    hits: list = field(default_factory=list)  # of each search: when, and if a start was in reach

    def __call__(self, nothing, truth):
        if nothing.stamp_ns % (SECOND // 5):
            return None
        rng = np.random.default_rng([self.seed, nothing.stamp_ns])
        region = nothing.region if self.hinted else replace(nothing.region, spread=None)
        needed, exploring = starts_over(region, *BASIN, 8, nothing.stamp_ns + self.seed)
        if exploring:
            hit = any(truth.near(pose, *BASIN) for pose in exploring)
            self.hits.append((nothing.stamp_ns / SECOND, hit))
        error = rng.normal(0, (self.error_m, self.error_m, 0.015))
        right = Pose2.of(truth + error), rng.uniform(*self.evidence)

        def attempt(start):
            if truth.near(start.pose, *BASIN):
                return right
            return Pose2.of(start.pose + rng.normal(0, (6, 6, 0.05))), rng.uniform(-5, 0.5)

        def judge(made, nothing):
            mode = Mode(made[0], np.diag([self.claimed_m, self.claimed_m, 0.02]) ** 2, made[1])
            return replace(nothing, modes=(mode,), declined="" if made[1] > 0 else "poor")

        return best_of(nothing, needed, exploring, attempt, judge)


def story_of(corrector, seconds=12, gnss_m=22.0):
    """With GNSS like that of a simulated drive."""
    rng = np.random.default_rng(corrector.seed)
    offset_m, errors_m = gnss_m * rotation(rng.uniform(0, math.tau))[0], [np.zeros(2)]
    for _ in range(seconds):
        errors_m.append(0.95 * errors_m[-1] + rng.normal(0, 2.2, 2))
    return Story(
        methods={"": corrector},
        seconds=seconds,
        speed_m_s=9,
        gnss_error_m=lambda t_s: tuple(offset_m + errors_m[round(t_s) + 1]),
    )


def hit_rate(hinted, seeds=range(12)):
    never_sure = [Corrector(seed, hinted, evidence=(-9, -9)) for seed in seeds]
    for corrector in never_sure:
        story_of(corrector, seconds=8).play()
    return np.mean([hit for each in never_sure for t_s, hit in each.hits if t_s >= 4])


def test_most_searches_start_in_the_basin_from_four_seconds_on():
    assert hit_rate(hinted=True) > max(0.6, hit_rate(hinted=False) + 0.15)


def test_tracking_is_reached_in_ten_seconds_and_at_the_right_place():
    stories = [story_of(Corrector(seed), seconds=10) for seed in range(10)]
    errors_m = [list(map(story.error_m, tracking(story.play()))) for story in stories]
    assert sum(map(bool, errors_m)) >= 8
    assert max(max(each, default=0) for each in errors_m) < 2


def test_hinted_searches_differ_and_reach_the_whole_region():
    region = SearchRegion(Pose2(5, 5, 3), 90, math.pi, spread=Spread(1.0, 0.02))
    searches = [starts_over(region, *BASIN, 60, seed)[1] for seed in range(50)]
    starts = [start for each in searches for start in each]
    assert len(set(starts)) == len(starts) == 60 * 50
    assert all(map(region.holds, starts))
    assert all(region.centre.near(each[0], *BASIN) for each in searches)
    for pose in (Pose2(80, 5, 3), Pose2(5, 5, 0), Pose2(-40, -40, -1.5)):
        assert any(pose.near(start, *BASIN) for start in starts)


def test_candidates_failed_fit_counts_against_it_but_starts_no_new_place():
    stays, strays, good = Pose2(0, 0, 0), Pose2(40, 0, 0), Pose2(0, 40, 0)
    region = SearchRegion(Pose2(), 90, math.pi, (stays, strays))

    def judge(pose, nothing):
        mode = Mode(pose @ Pose2(8 * (pose == strays)), np.eye(3), 3 if pose == good else -2)
        return replace(nothing, modes=(mode,), declined="" if pose == good else "poor")

    match = best_of(Match(0, region), region.candidates, [good], lambda start: start.pose, judge)
    assert [mode.map_from_base for mode in match.modes] == [good, stays]
