"""What a scan offers the map: walls, each weighted by how like a facade it is, and free space."""

import math
from typing import NamedTuple

import numpy as np

from xview_localizer.geometry.jit import compiled
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.footprint.lines import find_lines
from xview_localizer.matchers.footprint.scan import Columns, bearing_bin, flatten
from xview_localizer.sensors.frame import Frame

_SAMPLE_M = 1.0
_MIN_QUALITY = 0.08
_ALONG_STREET = 1 / 3


class Walls(NamedTuple):
    """In the levelled base frame. Each wall is sampled about every metre, in order."""

    xy_m: Array
    normal: Array  # unit, towards the LiDAR
    length_m: Array  # the length that each sample stands for
    first: Array  # wall `w` has samples `first[w]` to `first[w + 1]`
    quality: Array  # per wall, from 0 to 1
    novelty: Array  # per wall, 1 across the street and less along it
    lidar_m: Array
    free_m: Array  # per bearing from the LiDAR

    @property
    def mass_m(self) -> Array:
        """Per sample, its length times its wall's quality."""
        return np.asarray(self.length_m * np.repeat(self.quality, np.diff(self.first)))


def find_walls(frame: Frame, range_m: float) -> Walls:
    columns, free_m = flatten(frame, range_m)
    # One ring across a pitched roof is a line too, but it has no height.
    upright = np.clip((columns.top_m - columns.bottom_m) / 1.5, 0.15, 1)
    owner, lines = find_lines(columns.xy_m, upright, columns.grid, range_m)
    lidar_m = frame.lidar_m[:2].copy()
    xy_m, normal, length_m, first, quality = _sample(columns, owner, lines, lidar_m, free_m)
    # Facades along the street fit any street of its width; walls across it pick out one place.
    doubled = (normal @ (1, 1j)) ** 2
    street = np.exp(1j * np.angle(doubled @ (length_m * np.repeat(quality, np.diff(first)))))
    along = (1 + (doubled[first[:-1]] / street).real) / 2
    novelty = 1 - (1 - _ALONG_STREET) * along
    return Walls(xy_m, normal, length_m, first, quality, novelty, lidar_m, free_m)


@compiled
def _ramp(value: float, low: float, high: float, floor: float) -> float:
    return floor + (1 - floor) * min(max((value - low) / (high - low), 0.0), 1.0)


@compiled
def _sample(
    columns: Columns, owner: Array, lines: Array, lidar_m: Array, free_m: Array
) -> tuple[Array, Array, Array, Array, Array]:
    samples = np.empty((2 * len(owner), 5))
    first, quality = np.zeros(len(lines) + 1, np.int64), np.empty(len(lines))
    order = np.argsort(owner, kind="mergesort")
    starts = np.searchsorted(owner[order], np.arange(len(lines) + 1))
    kept = 0
    for line in range(len(lines)):
        members = order[starts[line] : starts[line + 1]]
        cos, sin, thinness = lines[line]
        x_m, y_m = (
            columns.xy_m[:, 0][members] - lidar_m[0],
            columns.xy_m[:, 1][members] - lidar_m[1],
        )
        across_m = (y_m * cos - x_m * sin).mean()
        if across_m > 0:
            cos, sin, across_m = -cos, -sin, -across_m
        start_m, end_m, opaque, top_m, tall_m = np.inf, -np.inf, 0.0, 0.0, 0.0
        for k, n in enumerate(members):
            along_m = x_m[k] * cos + y_m[k] * sin
            start_m, end_m = min(start_m, along_m), max(end_m, along_m)
            beyond = free_m[bearing_bin(x_m[k], y_m[k])] / math.hypot(x_m[k], y_m[k]) - 1
            opaque += beyond * max(-across_m, 2.0) < 1.0
            top_m += columns.top_m[n]
            tall_m = max(tall_m, columns.top_m[n] - columns.bottom_m[n])
        # Unlike hedges, vans and garden walls, a facade is thin, hides what is behind, and is tall.
        quality[kept] = (
            _ramp(thinness, 0.4, 0.85, 0.0)
            * _ramp(opaque / len(members), 0.1, 0.7, 0.2)
            * _ramp(top_m / len(members), 1.5, 2.3, 0.4)
            * _ramp(tall_m, 0.0, 0.8, 0.5)
        )
        if quality[kept] < _MIN_QUALITY:
            continue
        count = min(math.ceil((end_m - start_m) / _SAMPLE_M), 2 * len(members))
        step_m = (end_m - start_m) / count
        for k in range(count):
            along_m = start_m + (k + 0.5) * step_m
            x, y = along_m * cos - across_m * sin, along_m * sin + across_m * cos
            samples[first[kept] + k] = x + lidar_m[0], y + lidar_m[1], -sin, cos, step_m
        first[kept + 1] = first[kept] + count
        kept += 1
    samples = samples[: first[kept]]
    xy_m, normal, length_m = samples[:, :2].copy(), samples[:, 2:4].copy(), samples[:, 4].copy()
    return xy_m, normal, length_m, first[: kept + 1], quality[:kept]
