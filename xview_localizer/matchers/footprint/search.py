"""The coarse search: every position on a metre grid, at every heading in the region."""

import math

import cv2
import numpy as np

from xview_localizer.geometry.correlation import correlate_turning
from xview_localizer.geometry.pose import Array, Pose2, rotation
from xview_localizer.match import Likelihood, SearchRegion
from xview_localizer.matchers.footprint.evidence import off_road
from xview_localizer.matchers.footprint.outlines import Outlines
from xview_localizer.matchers.footprint.walls import Walls

_STEPS_PER_QUARTER = 36
_STEP_RAD = math.pi / 2 / _STEPS_PER_QUARTER
_SECTORS = 8  # peaks are kept per sector of heading, so a street's two directions both survive
_BLUR_M = 0.7
# A wall at an angle `a` to an edge scores cos(a) (1 + cos(a)) / 2. The 2 undoes the blur.
_HARMONICS = 2 * np.array([0.25, 0.5, 0.5, 0.25, 0.25], np.float32)[:, None, None]
_FREE_COST = 0.07  # per square metre of free space inside a building, in metres of wall
_ROAD_COST = 3.0  # metres of wall per nat
_PEAKS = 48


def find_peaks(
    walls: Walls, outlines: Outlines, region: SearchRegion
) -> tuple[list[Pose2], Likelihood]:
    """The best peaks, best first, and the scores that they stand on."""
    radius = math.ceil(region.radius_m)
    reach = math.ceil(np.hypot(*walls.xy_m.T).max(initial=20.0)) + 2
    centre = np.round(region.centre.xy - outlines.corner_m)
    centre_m = centre + outlines.corner_m

    def window(grid: Array, half: int) -> Array:
        return cv2.getRectSubPix(grid, (2 * half + 1, 2 * half + 1), tuple(centre))

    edges = outlines.samples
    built = _draw(edges[:, :2] - centre_m, edges[:, 2:4], edges[:, 4], radius + reach)
    for channel in built:
        cv2.GaussianBlur(channel, (5, 5), _BLUR_M, channel)
    built *= _HARMONICS
    blocked = -_FREE_COST * np.clip(window(outlines.depth_m, radius + reach) - 0.5, 0, 1)

    def raster_at(quarters: int) -> Array:
        cos, sin, flip = (1, 0, -1, 0)[quarters], (0, 1, 0, -1)[quarters], (-1) ** quarters
        turned = [cos * built[1] + sin * built[2], cos * built[2] - sin * built[1]]
        return np.stack([built[0], *turned, flip * built[3], flip * built[4], blocked])

    bearing_rad = (np.arange(len(walls.free_m)) + 0.5) * math.tau / len(walls.free_m)
    free_m = np.column_stack([np.cos(bearing_rad), np.sin(bearing_rad)]) * walls.free_m[:, None]
    mass_m = walls.mass_m

    def template_at(step: int) -> Array:
        turn = rotation(step * _STEP_RAD).T
        horizon = np.round(((free_m + walls.lidar_m) @ turn + reach) * 16).astype(np.int32)
        free = cv2.fillPoly(np.zeros((2 * reach + 1,) * 2, np.float32), [horizon], 1.0, shift=4)
        return np.concatenate(
            [_draw(walls.xy_m @ turn, walls.normal @ turn, mass_m, reach), [free]]
        )

    shape = _SECTORS, 2 * radius + 1, 2 * radius + 1
    best, best_step = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int16)
    for (step,), (scores,) in correlate_turning(
        raster_at, lambda steps: template_at(*steps)[None], _steps(region), _STEPS_PER_QUARTER
    ):
        sector = step * _SECTORS // (4 * _STEPS_PER_QUARTER)
        best_step[sector][scores > best[sector]] = step
        np.maximum(best[sector], scores, out=best[sector])
    best -= _ROAD_COST * off_road(window(outlines.road_m, radius))
    outside = (
        np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) > region.radius_m + 0.5
    )
    best[:, outside] = -np.inf
    corner_m = float(centre_m[0] - radius), float(centre_m[1] - radius)
    peaks = [
        Pose2(corner_m[0] + column, corner_m[1] + row, best_step[sector, row, column] * _STEP_RAD)
        for sector, row, column in _peaks(best)
    ]
    return peaks, Likelihood(corner_m, 1.0, np.where(outside, np.nan, best.max(0)))


def _steps(region: SearchRegion) -> list[int]:
    low = round((region.centre.yaw_rad - region.yaw_range_rad) / _STEP_RAD)
    high = round((region.centre.yaw_rad + region.yaw_range_rad) / _STEP_RAD)
    return sorted({step % (4 * _STEPS_PER_QUARTER) for step in range(low, high + 1)})


def _draw(xy_m: Array, normal: Array, mass_m: Array, half: int) -> Array:
    """Spread oriented points over a metre grid, as harmonics 0 to 2 of their direction."""
    size = 2 * half + 1
    inside = (np.abs(xy_m) < half).all(1)
    (cos, sin), (cell, part) = normal[inside].T, np.divmod(xy_m[inside] + half, 1)
    values = np.stack([np.ones_like(cos), cos, sin, cos * cos - sin * sin, 2 * cos * sin])
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None]
    share = np.abs(1 - corners - part).prod(-1) * mass_m[inside]
    pixel = (cell.astype(int) + corners) @ (1, size) + np.arange(5)[:, None, None] * size * size
    drawn = np.bincount(pixel.ravel(), (values[:, None] * share).ravel(), 5 * size * size)
    return drawn.reshape(5, size, size).astype(np.float32)


def _peaks(scores: Array) -> Array:
    """Sector, row and column of the highest local maxima."""
    spread = np.stack([cv2.dilate(sector, np.ones((5, 5), np.uint8)) for sector in scores])
    found = np.argwhere((scores >= spread) & np.isfinite(scores))
    return found[np.argsort(-scores[tuple(found.T)], kind="stable")[:_PEAKS]]
