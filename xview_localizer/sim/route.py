"""The way that a simulated vehicle takes: at random along a map's roads, or as it is told."""

from collections import defaultdict

import numpy as np
from scipy.ndimage import gaussian_filter1d

from xview_localizer.errors import InputError
from xview_localizer.geometry.pose import Array

_STEP_M, _CORNER_M, _LANE_M = 0.25, 4.0, 1.3
_TURNING_M = 8 - 8j, 16, 8 + 8j  # a loop beyond a dead end
_JITTER_M, _SHORTEST_M, _LONGEST_STEP_M, _SHARPEST_RAD = 1.0, 10.0, 3000.0, 2.6


def random_route(roads_m: Array, along_m: Array, rng: np.random.Generator) -> Array:
    """(N, 3) poses at the given distances, in the right-hand lane, with corners rounded."""
    neighbours = _without_dead_ends(np.round(roads_m @ (1, 1j), 2))
    junctions = sorted(neighbours, key=abs)
    way, distance_m = [junctions[rng.integers(len(junctions) // 2 + 1)]], [-3 * _CORNER_M]
    while distance_m[-1] < 1.2 * along_m[-1] + 6 * _CORNER_M:
        options = neighbours[way[-1]]
        if onward := [point for point in options if point not in way[-2:]]:
            steps = [onward[rng.integers(len(onward))]]
        else:  # only on a map that has no loop at all
            ahead = np.exp(1j * np.angle(way[-1] - way[-2]))
            steps = [*(way[-1] + ahead * np.array(_TURNING_M)), way[-1], way[-2]]
        for point in steps:
            distance_m.append(distance_m[-1] + abs(point - way[-1]))
            way.append(point)

    line = _rounded(way, distance_m, _CORNER_M)
    line -= 1j * _LANE_M * np.exp(1j * np.angle(np.gradient(line)))
    return _poses(line, along_m - distance_m[0])


def given_route(points_m: Array, along_m: Array) -> Array:
    """As `random_route`, but only as far as the points go."""
    way = [complex(*points_m[0])]
    length_m = 0.0
    for number, point in enumerate(points_m @ (1, 1j), 1):
        if not (step_m := abs(point - way[-1])) < _LONGEST_STEP_M:
            raise InputError(f"the route's point {number} is kilometres from the last; remove it")
        if step_m > _JITTER_M:  # where the vehicle stood, its heading would be noise
            if way[1:] and abs(np.angle((point - way[-1]) / (way[-1] - way[-2]))) > _SHARPEST_RAD:
                raise InputError(f"the route doubles back at its point {number}; end it there")
            way.append(point)
            length_m += step_m
        if length_m > 1.2 * along_m[-1] + _SHORTEST_M:
            break
    distance_m = _measured(np.array(way))
    if distance_m[-1] < _SHORTEST_M:
        raise InputError(
            f"the route is {distance_m[-1]:.0f} m long; give {_SHORTEST_M:.0f} m or more"
        )
    line = _rounded(way, distance_m, _JITTER_M)
    return _poses(line, along_m[along_m <= _measured(line)[-1]])


def _without_dead_ends(roads: Array) -> dict[complex, list[complex]]:
    """Each junction's neighbours. If nothing else would be left, the dead ends stay."""
    whole = defaultdict(list)
    for start, end in roads[roads[:, 0] != roads[:, 1]]:
        whole[start].append(end)
        whole[end].append(start)
    kept = {point: list(others) for point, others in whole.items()}
    doubtful = list(kept)
    while doubtful:
        if (point := doubtful.pop()) in kept and len(set(kept[point])) < 2:
            for other in set(kept.pop(point)):
                kept[other] = [each for each in kept[other] if each != point]
                doubtful.append(other)
    return kept or whole


def _rounded(way: list[complex], distance_m: list[float] | Array, corner_m: float) -> Array:
    line = np.interp(np.arange(distance_m[0], distance_m[-1], _STEP_M), distance_m, way)
    return np.asarray(gaussian_filter1d(line, corner_m / _STEP_M, mode="nearest"))


def _measured(line: Array) -> Array:
    return np.asarray(np.r_[0, np.abs(np.diff(line)).cumsum()])


def _poses(line: Array, along_m: Array) -> Array:
    """Rounding shortens a line, so it is measured again."""
    parts = line.real, line.imag, np.unwrap(np.angle(np.gradient(line)))
    return np.column_stack([np.interp(along_m, _measured(line), part) for part in parts])
