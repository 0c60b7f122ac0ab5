"""For networks that correct a nearby guess: which guesses to try, and which answer wins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from xview_localizer.geometry.pose import Array, Pose2, difference, wrap
from xview_localizer.match import Match, SearchRegion, Spread, elsewhere
from xview_localizer.runtime.device import fetch

Attempt = TypeVar("Attempt")
_ACCEPT_LEAD = 1.0
_LIKELY_M, _LIKELY_RAD = 30.0, math.pi  # a guess this much farther off is drawn 1/e as often
_SAMPLES = 400
_BOLDNESS = 0.5  # the tracker's spread is twice the receiver's, so as to be safe
_WIDE_SHARE = 1 / 4
# Which of x, y and yaw a wide guess doubts, and how often. GNSS is more often moved than turned.
_DOUBTS = {(True, True, False): 0.7, (False, False, True): 0.15, (True, True, True): 0.15}


class Start(NamedTuple):
    pose: Pose2
    # The tracker's own guesses are close, which leaves room to use a tile that is already encoded.
    tracked: bool


def on_grid(pose: Pose2, step_m: float, step_rad: float = math.tau) -> Pose2:
    """The nearest of a fixed set of poses, so that what a frame gets never depends on timing."""
    x_m, y_m = (round(each / step_m) * step_m for each in pose[:2])
    turns = round(pose.yaw_rad / step_rad) % round(math.tau / step_rad)
    return Pose2(x_m, y_m, wrap(turns * step_rad))


def starts_over(
    region: SearchRegion, radius_m: float, yaw_range_rad: float, most: int, seed: int
) -> tuple[list[Pose2], list[Pose2]]:
    """Guesses that each stand for `radius_m` and `yaw_range_rad`: the needed, and the exploring.

    The tracker's candidates are all needed. Up to `most` more explore the region. They are drawn by
    the seed, so that successive searches try different ones, and mostly within the region's
    spread. If it has none, the first is its centre.
    """
    needed: list[Pose2] = []
    for pose in region.candidates:
        if not any(pose.near(start, radius_m / 2, yaw_range_rad / 2) for start in needed):
            needed.append(pose)
    if not region.radius_m:
        return needed, []
    rng = np.random.default_rng(seed)
    if region.spread:
        hinted = _hinted(region, region.spread, (radius_m, yaw_range_rad), most, rng)
        return needed, [Pose2.of(region.centre + each) for each in hinted]
    step_m, step_rad = radius_m * math.sqrt(2), 2 * yaw_range_rad
    rings = max(math.ceil((region.radius_m - radius_m) / step_m - 1e-6), 0)
    turns = max(
        math.ceil((min(region.yaw_range_rad, math.pi) - yaw_range_rad) / step_rad - 1e-6), 0
    )
    steps = np.mgrid[-rings : rings + 1, -rings : rings + 1, -turns : turns + 1].reshape(3, -1).T
    offsets = steps[steps.any(1)] * (step_m, step_m, step_rad)
    offsets = offsets[np.hypot(*offsets.T[:2]) < region.radius_m + radius_m]
    unlikely = np.hypot(*offsets.T[:2]) / _LIKELY_M + np.abs(offsets[:, 2]) / _LIKELY_RAD
    drawn = offsets[np.argsort(unlikely - rng.gumbel(size=len(offsets)))]
    return needed, [region.centre, *(Pose2.of(region.centre + each) for each in drawn[: most - 1])]


def _hinted(
    region: SearchRegion,
    spread: Spread,
    basin: tuple[float, float],
    most: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Offsets whose basins hold the most of the belief, and then others in case it is wrong."""

    def covers(starts: Array, offsets: Array) -> Array:
        return _near(difference(starts[..., None, :], offsets), *basin)

    def inside(offsets: Array) -> Array:
        return np.asarray(offsets[_near(offsets, region.radius_m, region.yaw_range_rad)])

    sigmas = _BOLDNESS * np.array([spread.position_m, spread.position_m, spread.yaw_rad])
    likely = inside(rng.normal(0, sigmas, (_SAMPLES, 3)))
    reached, left = covers(likely, likely), np.ones(len(likely), bool)
    chosen: list[Array] = []
    for _ in range(most - int(most * _WIDE_SHARE + rng.random())):
        if not left.any():
            break
        best = (reached & left).sum(1).argmax()
        chosen.append(likely[best])
        left &= ~reached[best]

    shape, bounds = (_SAMPLES + most, 3), (region.radius_m, region.radius_m, region.yaw_range_rad)
    doubted = rng.choice(list(_DOUBTS), shape[0], p=list(_DOUBTS.values()))
    wide = np.where(doubted, rng.uniform(-1, 1, shape) * bounds, rng.normal(0, sigmas, shape))
    for offset in inside(wide):
        if len(chosen) < most and not covers(offset, np.reshape(chosen, (-1, 3))).any():
            chosen.append(offset)
    return chosen


def _near(offsets: Array, radius_m: float, yaw_range_rad: float) -> Array:
    close = offsets[..., 0] ** 2 + offsets[..., 1] ** 2 <= radius_m**2
    return np.asarray(close & (np.abs(wrap(offsets[..., 2])) <= yaw_range_rad))


def best_of(
    nothing: Match,
    needed: Sequence[Pose2],
    exploring: Sequence[Pose2],
    attempt: Callable[[Start], Attempt | str],
    judge: Callable[[Attempt, Match], Match],
) -> Match:
    """One match from each start's, with the best one's pictures.

    Attempts are made on the device, and judged after they have all been fetched together. One that
    cannot be made says why. `nothing` has the frame's stamp and region.
    """
    starts = [*(Start(pose, True) for pose in needed), *(Start(pose, False) for pose in exploring)]
    # In order of position, so that starts that share a tile come before it is forgotten.
    attempts = fetch({start: attempt(start) for start in sorted(starts)})
    region, tried = nothing.region, []
    for made in map(attempts.__getitem__, starts):
        match = replace(nothing, declined=made) if isinstance(made, str) else judge(made, nothing)
        tried.append(_within(region, match))
    # A search's failed fit would become a hypothesis, and cost a start in every later frame.
    kept = [
        each
        for k, each in enumerate(tried)
        if each.modes and (each.accepted or (k < len(needed) and not _strayed(region, each)))
    ]
    kept = kept or [each for each in tried if each.modes][:1]
    kept.sort(key=lambda each: -each.modes[0].evidence)
    if not kept:
        return tried[0]
    best, modes = kept[0], tuple(each.modes[0] for each in kept)
    close = (mode for mode in modes if mode.evidence > modes[0].evidence - _ACCEPT_LEAD)
    rivalled = any(elsewhere(mode.map_from_base, best.best_guess) for mode in close)
    declined = best.declined or ("another place fits nearly as well" if rivalled else "")
    return replace(best, modes=modes, declined=declined, searched=region.radius_m > 0)


def _strayed(region: SearchRegion, match: Match) -> bool:
    """Whether a search's fit is at none of the tracker's candidates."""
    pose = match.best_guess
    return region.radius_m > 0 and all(elsewhere(pose, each) for each in region.candidates)


def _within(region: SearchRegion, match: Match) -> Match:
    """A fit that has left the region is still the best guess, but counts against itself."""
    if region.holds(match.best_guess) or not _strayed(region, match):
        return match
    modes = tuple(replace(mode, evidence=min(mode.evidence, -1.0)) for mode in match.modes)
    return replace(match, modes=modes, declined="the best fit lies outside the region")
