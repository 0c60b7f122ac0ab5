"""For networks that correct a nearby guess: which guesses to try, and which answer wins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from xview_localizer.geometry.pose import Pose2
from xview_localizer.match import Match, SearchRegion, elsewhere

_ACCEPT_LEAD = 1.0


def starts_over(
    region: SearchRegion, radius_m: float, yaw_range_rad: float, most: int, seed: int
) -> list[Pose2]:
    """Guesses that each stand for `radius_m` and `yaw_range_rad`.

    The region's centre and the tracker's candidates come first. If the region needs more than
    `most`, the rest are drawn by the seed, likelier ones more often, so that successive searches
    cover it between them.
    """
    starts: list[Pose2] = []
    for pose in (region.centre, *region.candidates):
        if not any(pose.near(start, radius_m / 2, yaw_range_rad / 2) for start in starts):
            starts.append(pose)
    step_m, step_rad = radius_m * math.sqrt(2), 2 * yaw_range_rad
    rings = max(math.ceil((region.radius_m - radius_m) / step_m - 1e-6), 0)
    turns = max(
        math.ceil((min(region.yaw_range_rad, math.pi) - yaw_range_rad) / step_rad - 1e-6), 0
    )
    steps = np.mgrid[-rings : rings + 1, -rings : rings + 1, -turns : turns + 1].reshape(3, -1).T
    steps = steps[steps.any(1) & (np.hypot(*steps.T[:2]) * step_m < region.radius_m + radius_m)]
    luck = np.random.default_rng(seed).gumbel(size=len(steps))
    drawn = steps[np.argsort(np.linalg.norm(steps, axis=1) - luck)] * (step_m, step_m, step_rad)
    return [*starts, *(Pose2.of(region.centre + offset) for offset in drawn[:most])][:most]


def best_of(
    region: SearchRegion, starts: Sequence[Pose2], solve: Callable[[Pose2], Match]
) -> Match:
    """One match from each start's, with the best one's pictures and all their modes."""
    tried = [_within(region, solve(start)) for start in starts]
    solved = sorted(
        (each for each in tried if each.modes), key=lambda each: -each.modes[0].evidence
    )
    if not solved:
        return tried[0]
    best, modes = solved[0], tuple(each.modes[0] for each in solved)
    close = (mode for mode in modes if mode.evidence > modes[0].evidence - _ACCEPT_LEAD)
    rivalled = any(elsewhere(mode.map_from_base, best.best_guess) for mode in close)
    declined = best.declined or ("another place fits nearly as well" if rivalled else "")
    return replace(best, modes=modes, declined=declined, searched=region.radius_m > 0)


def _within(region: SearchRegion, match: Match) -> Match:
    """A fit that has left the region is still the best guess, but counts against itself."""
    pose = match.best_guess
    if (
        not region.radius_m
        or region.holds(pose)
        or not all(elsewhere(pose, c) for c in region.candidates)
    ):
        return match
    modes = tuple(replace(mode, evidence=min(mode.evidence, -1.0)) for mode in match.modes)
    return replace(match, modes=modes, declined="the best fit lies outside the region")
