"""A random way along a map's roads."""

from collections import defaultdict

import numpy as np
from scipy.ndimage import gaussian_filter1d

from xview_localizer.geometry.pose import Array

_STEP_M, _CORNER_M, _LANE_M = 0.25, 4.0, 1.3


def random_route(roads_m: Array, along_m: Array, rng: np.random.Generator) -> Array:
    """(N, 3) poses at the given distances, in the right-hand lane, with corners rounded."""
    neighbours = defaultdict(list)
    for start, end in np.round(roads_m @ (1, 1j), 2):
        neighbours[start].append(end)
        neighbours[end].append(start)
    junctions = sorted(neighbours, key=abs)
    way, distance_m = [junctions[rng.integers(len(junctions) // 2 + 1)]], [-3 * _CORNER_M]
    while distance_m[-1] < 1.2 * along_m[-1] + 6 * _CORNER_M:
        options = neighbours[way[-1]]
        onward = [point for point in options if point not in way[-2:]] or options
        way.append(onward[rng.integers(len(onward))])
        distance_m.append(distance_m[-1] + abs(way[-1] - way[-2]))

    steps_m = np.arange(distance_m[0], distance_m[-1], _STEP_M)
    line = gaussian_filter1d(
        np.interp(steps_m, distance_m, way), _CORNER_M / _STEP_M, mode="nearest"
    )
    line -= 1j * _LANE_M * np.exp(1j * np.angle(np.gradient(line)))
    yaw_rad = np.unwrap(np.angle(np.gradient(line)))
    # Rounding shortens the line, so it is measured again.
    steps_m = steps_m[0] + np.r_[0, np.abs(np.diff(line)).cumsum()]
    return np.column_stack(
        [np.interp(along_m, steps_m, v) for v in (line.real, line.imag, yaw_rad)]
    )
