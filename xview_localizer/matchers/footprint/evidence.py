"""How well a pose explains a scan, weighed against "none of these".

Every term is concave per wall or per building, because a wall is mapped rightly or wrongly as a
whole: no single facade, lorry or demolished house can decide a match.
"""

import math
from typing import Any

import numpy as np

from xview_localizer.geometry.jit import compiled
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.footprint.fit import WALL_SIGMA_M, agreement
from xview_localizer.matchers.footprint.outlines import Outlines
from xview_localizer.matchers.footprint.scan import bearing_bin
from xview_localizer.matchers.footprint.walls import Walls

_FOUND_M, _UNMAPPED_M, _SEEN_THROUGH_M = 3.0, 6.0, 4.0  # lengths past which each term levels off
_UNMAPPED_COST, _SEEN_THROUGH_COST, _MAX_BUILDING_COST, _OFF_ROAD_COST = 0.6, 0.5, 1.5, 3.0


def off_road(road_m: Any) -> Any:
    """The cost of being this far from a road. It is bounded, since robots do leave roads."""
    return _OFF_ROAD_COST * np.clip((road_m - 3.0) / 5.0, 0, 1)


def weigh(
    walls: Walls, outlines: Outlines, pose: Array, pairs: Array, information: Array
) -> tuple[float, float]:
    """The evidence for a pose in nats, and the share of the walls that it finds on the map."""
    found, unmapped, share = _wall_terms(walls, pairs)
    through = np.log1p(_seen_through_m(walls, outlines, pose) / _SEEN_THROUGH_M)
    column, row = np.clip(pose[:2] - outlines.corner_m + 0.5, 0, len(outlines.road_m) - 1)
    # Parallel facades fit any street of that width; walls across them pick out one place.
    weaker_axis = max(np.linalg.eigvalsh(information[:2, :2])[0], 0.0)
    evidence = (
        found
        + math.log1p(weaker_axis)
        - _UNMAPPED_COST * unmapped
        - np.minimum(_SEEN_THROUGH_COST * through, _MAX_BUILDING_COST).sum()
        - off_road(outlines.road_m[int(row), int(column)])
    )
    return float(evidence), share


@compiled
def _wall_terms(walls: Walls, pairs: Array) -> tuple[float, float, float]:
    on_m = agreement(pairs, WALL_SIGMA_M) * walls.length_m
    off_m = (1 - agreement(pairs, 1.5 * WALL_SIGMA_M)) * walls.length_m
    found = unmapped = possible = 0.0
    for wall, quality in enumerate(walls.quality):
        first, end = walls.first[wall], walls.first[wall + 1]
        found += quality * math.log1p(on_m[first:end].sum() / _FOUND_M)
        possible += quality * math.log1p(walls.length_m[first:end].sum() / _FOUND_M)
        # Only a wall that is surely a facade is missed when the map lacks it.
        unmapped += quality**2 * math.log1p(off_m[first:end].sum() / _UNMAPPED_M)
    return found, unmapped, found / max(possible, 1e-9)


@compiled
def _seen_through_m(walls: Walls, outlines: Outlines, pose: Array) -> Array:
    """Per building, the length of its outline that rays passed through by over a metre."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    from_x = pose[0] + cos * walls.lidar_m[0] - sin * walls.lidar_m[1]
    from_y = pose[1] + sin * walls.lidar_m[0] + cos * walls.lidar_m[1]
    samples, far_sq = outlines.samples, walls.free_m.max() ** 2
    through_m = np.zeros(outlines.ring[-1] + 1 if len(samples) else 0)
    for n in range(len(samples)):
        dx, dy = samples[n, 0] - from_x, samples[n, 1] - from_y
        if 0 < dx * dx + dy * dy < far_sq:
            free_m = walls.free_m[bearing_bin(cos * dx + sin * dy, cos * dy - sin * dx)]
            beyond_m = (free_m / math.hypot(dx, dy) - 1) * abs(dx * samples[n, 2] + dy * samples[n, 3])
            through_m[outlines.ring[n]] += samples[n, 4] * min(max(beyond_m - 1.0, 0.0), 1.0)
    return through_m
