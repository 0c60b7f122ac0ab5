"""Places where the map says the vehicle may be, each with the evidence gathered for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from xview_localizer.geometry.pose import Pose2, difference, major_sigma_m, squared_sigmas
from xview_localizer.match import Match, Mode
from xview_localizer.tracking import kalman
from xview_localizer.tracking.kalman import Gaussian
from xview_localizer.tracking.odometer import Motion
from xview_localizer.tracking.unaided import Unaided

GATE_SQ = 16.27  # chi-square with 3 degrees of freedom, at p = 0.001
_VIEW_M = 20.0  # frames this far apart show different things, and count as independent
_MEMORY_M = 200.0  # evidence fades over this, so that chance cannot pile up
_RECENT_M = 15.0
_FIT_M, _FIT_S = 10.0, 20.0  # a pose error repeats until the vehicle has moved, or waited, so long
_MISS = -5.0  # the evidence of a frame that has no mode where the hypothesis expects one
_BASIN_M = 1.5  # only a search can be trusted to correct a pose that is less sure than this
_MAX_HYPOTHESES, _MAX_DEFICIT, _MIN_SCORE = 16, 15.0, -8.0
_OBSERVED = np.eye(3, kalman.SIZE)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    state: Gaussian
    evidence: float  # in nats against "none of these"
    recent: float  # the evidence per frame over the last few metres
    prior: float = 0.0  # what GNSS and odometry think of the pose
    agreed_m: float = 0.0  # distance over which the map has agreed with it
    unchecked_m: float = 0.0  # distance since the map last did
    trusted: bool = False  # has met the bar for tracking, and stayed sharp since
    tracked: bool = False  # has ever met it

    @property
    def score(self) -> float:
        return self.evidence + self.prior

    @property
    def pose(self) -> Pose2:
        return self.state.pose

    @property
    def sigma_m(self) -> float:
        return major_sigma_m(self.state.covariance)

    def moved(self, motion: Motion, gnss_time_s: float) -> "Hypothesis":
        state = self.state.moved(motion, gnss_time_s)
        return replace(self, state=state, unchecked_m=self.unchecked_m + motion.distance_m)


def after_match(
    hypotheses: Sequence[Hypothesis], match: Match, unaided: Unaided, fresh_m: float, since_s: float
) -> tuple[Hypothesis, ...]:
    """Best first. `fresh_m` and `since_s` say how new this frame is since the one before."""
    grown = [child for parent in hypotheses for child in _children(parent, match, fresh_m, since_s)]
    if match.likelihood is not None:
        grown += [_born(mode) for mode in match.modes]
    if not grown:
        return ()
    priors = unaided.plausibility(np.array([hypothesis.pose for hypothesis in grown]))
    return _prune([replace(h, prior=float(prior)) for h, prior in zip(grown, priors, strict=True)])


def _born(mode: Mode) -> Hypothesis:
    return Hypothesis(Gaussian.at(mode.map_from_base, mode.covariance), mode.evidence, mode.evidence)


def _children(
    parent: Hypothesis, match: Match, fresh_m: float, since_s: float
) -> Iterator[Hypothesis]:
    """One for each mode that the hypothesis could have produced."""
    if not match.modes:
        yield parent
        return
    innovations = difference([mode.map_from_base for mode in match.modes], parent.pose)
    noises = np.array([mode.covariance for mode in match.modes])
    surprises = squared_sigmas(innovations, noises + parent.state.pose_covariance)
    gated = np.flatnonzero(surprises < GATE_SQ)
    if not len(gated):
        yield _credited(parent, _MISS, fresh_m)
    for k in gated:
        evidence, state = match.modes[k].evidence - surprises[k] / 2, parent.state
        if match.likelihood is not None or parent.sigma_m < _BASIN_M:
            share = min(max(fresh_m / _FIT_M, since_s / _FIT_S), 1.0) * expit(evidence)
            state = state.updated(innovations[k], _OBSERVED, noises[k] / max(share, 1e-6))
        yield _credited(replace(parent, state=state), max(evidence, _MISS), fresh_m)


def _credited(hypothesis: Hypothesis, evidence: float, fresh_m: float) -> Hypothesis:
    memory, recency = math.exp(-fresh_m / _MEMORY_M), math.exp(-fresh_m / _RECENT_M)
    agrees = evidence > 0
    return replace(
        hypothesis,
        evidence=hypothesis.evidence * memory + evidence * min(fresh_m / _VIEW_M, 1.0),
        recent=hypothesis.recent * recency + evidence * (1 - recency),
        agreed_m=hypothesis.agreed_m + agrees * min(fresh_m, _VIEW_M),
        unchecked_m=0.0 if agrees else hypothesis.unchecked_m,
    )


def _prune(hypotheses: list[Hypothesis]) -> tuple[Hypothesis, ...]:
    """Of two at one place the better stays: their evidence is the same, so it never adds up."""
    kept: list[tuple[Pose2, Hypothesis]] = []
    ranked = sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
    for hypothesis in ranked:
        if hypothesis.score < max(ranked[0].score - _MAX_DEFICIT, _MIN_SCORE):
            break
        pose = hypothesis.pose
        twin = next((k for k, (other, _) in enumerate(kept) if pose.near(other, 1.5, 0.05)), None)
        if twin is None:
            kept.append((pose, hypothesis))
        elif hypothesis.tracked:
            kept[twin] = kept[twin][0], replace(kept[twin][1], tracked=True)
    return tuple(hypothesis for _, hypothesis in kept[:_MAX_HYPOTHESES])
