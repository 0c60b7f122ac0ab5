"""Straight runs among a scan's columns."""

import math

import numpy as np

from xview_localizer.geometry.jit import compiled
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.footprint.scan import CELL_M

_BAND_M = 0.17  # half the thickness of a wall, as a LiDAR sees it
_CLUTTER_M = 0.7  # columns this near a line, but not on it, make it look like foliage
_DIRECTIONS = 16
_MIN_LENGTH_M = 1.2
_MIN_COLUMNS = 4


@compiled
def find_lines(xy_m: Array, weight: Array, index: Array, range_m: float) -> tuple[Array, Array]:
    """Grow lines from the straightest columns first.

    Returns each column's line (-1 for none), and each line's direction, as a cosine and a sine,
    and the share of the columns round it that lie on it.
    """
    straightness, direction_rad = _local_directions(xy_m, weight, index, range_m)
    owner = np.full(len(xy_m), -1)
    lines = np.empty((len(xy_m), 3))
    members, stamp = np.empty(len(xy_m), np.int64), np.full(len(xy_m), -1)
    tried = np.zeros(len(xy_m), np.bool_)
    found = visit = 0
    for seed in np.argsort(-straightness, kind="mergesort"):
        if straightness[seed] <= 0:
            break
        if tried[seed]:
            continue
        line = xy_m[seed, 0], xy_m[seed, 1], direction_rad[seed]
        for reach_m in (2.0, 5.0, 15.0, 2 * range_m):  # each fit aims the next, longer one
            visit += 1
            count, clutter, length_m = _walk(
                xy_m, weight, index, range_m, owner, line, reach_m, members, stamp, visit
            )
            if count < _MIN_COLUMNS:
                break
            line = _fit(xy_m, weight, members[:count])
            if length_m < reach_m / 2:
                break
        tried[members[:count]] = True
        if count >= _MIN_COLUMNS and length_m >= _MIN_LENGTH_M:
            owner[members[:count]] = found
            mass = weight[members[:count]].sum()
            lines[found] = math.cos(line[2]), math.sin(line[2]), mass / (mass + clutter)
            found += 1
    return owner, lines[:found]


@compiled
def _gap_m(x_m: float, y_m: float) -> float:
    """How far apart neighbouring returns of one wall may lie, which grows with range."""
    return 0.9 + 0.02 * math.hypot(x_m, y_m)


@compiled
def _local_directions(
    xy_m: Array, weight: Array, index: Array, range_m: float
) -> tuple[Array, Array]:
    """For each column, the direction with most neighbours on it and fewest beside it."""
    angles = np.arange(_DIRECTIONS) * math.pi / _DIRECTIONS
    cos, sin = np.cos(angles), np.sin(angles)
    straightness, direction_rad = np.empty(len(xy_m)), np.empty(len(xy_m))
    votes = np.empty(_DIRECTIONS)
    cells = int(1.3 / CELL_M)
    for n in range(len(xy_m)):
        i, j = int((xy_m[n, 0] + range_m) / CELL_M), int((xy_m[n, 1] + range_m) / CELL_M)
        votes[:] = 0
        for a in range(max(i - cells, 0), min(i + cells + 1, len(index))):
            for b in range(max(j - cells, 0), min(j + cells + 1, len(index))):
                other = index[a, b]
                if other < 0 or other == n:
                    continue
                dx, dy, mass = (
                    xy_m[other, 0] - xy_m[n, 0],
                    xy_m[other, 1] - xy_m[n, 1],
                    weight[other],
                )
                for k in range(_DIRECTIONS):
                    across_m = abs(dy * cos[k] - dx * sin[k])
                    beside = -0.5 if across_m < _CLUTTER_M else 0.0
                    votes[k] += mass * (1 - across_m if across_m < _BAND_M else beside)
        straightness[n], direction_rad[n] = votes.max() * weight[n], angles[votes.argmax()]
    return straightness, direction_rad


@compiled
def _walk(
    xy_m: Array,
    weight: Array,
    index: Array,
    range_m: float,
    owner: Array,
    line: tuple[float, float, float],
    reach_m: float,
    members: Array,
    stamp: Array,
    visit: int,
) -> tuple[int, float, float]:
    """Gather free columns both ways along a line until a gap: their count, clutter and length."""
    x_m, y_m, cos, sin = line[0], line[1], math.cos(line[2]), math.sin(line[2])
    gap_m, cells = _gap_m(x_m, y_m), int(_CLUTTER_M / CELL_M) + 1
    count, clutter, length_m = 0, 0.0, 0.0
    for sign in (1.0, -1.0):
        along_m = end_m = pending = 0.0
        while along_m < min(end_m + gap_m, reach_m):
            for side in range(-cells, cells + 1):
                i = int((x_m + sign * along_m * cos - side * CELL_M * sin + range_m) / CELL_M)
                j = int((y_m + sign * along_m * sin + side * CELL_M * cos + range_m) / CELL_M)
                if not (0 <= i < len(index) and 0 <= j < len(index)):
                    continue
                n = index[i, j]
                if n < 0 or stamp[n] == visit:
                    continue
                stamp[n] = visit
                if abs((xy_m[n, 1] - y_m) * cos - (xy_m[n, 0] - x_m) * sin) > _BAND_M:
                    pending += weight[n]
                elif owner[n] < 0:
                    members[count] = n
                    count, clutter, pending, end_m = count + 1, clutter + pending, 0.0, along_m
            along_m += CELL_M / 2
        length_m += end_m
    return count, clutter, length_m


@compiled
def _fit(xy_m: Array, weight: Array, members: Array) -> tuple[float, float, float]:
    x_m, y_m, mass = xy_m[:, 0][members], xy_m[:, 1][members], weight[members]
    mean_x, mean_y = (x_m * mass).sum() / mass.sum(), (y_m * mass).sum() / mass.sum()
    dx, dy = x_m - mean_x, y_m - mean_y
    angle = math.atan2(2 * (mass * dx * dy).sum(), (mass * (dx * dx - dy * dy)).sum()) / 2
    return mean_x, mean_y, angle
