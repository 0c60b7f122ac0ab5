"""A match and the track as markers that stock RViz can show."""

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from xview_localizer.geometry.pose import Array
from xview_localizer.maps.patch import MapPatch
from xview_localizer.match import Match
from xview_localizer.viz.canvas import INLIER, OUTLIER, Colour

_BUILDING, _ROAD, _TRACK = (230, 230, 230), (110, 110, 110), (255, 170, 60)
_WALL_HEIGHT_M = 2.0  # walls float above their partners, so that the lines between them show


def patch_markers(header: Header, patch: MapPatch) -> list[Marker]:
    return [
        _marker(header, "buildings", Marker.LINE_LIST, _BUILDING, 0.2, _at(patch.outlines, 0.0)),
        _marker(header, "roads", Marker.LINE_LIST, _ROAD, 0.4, _at(patch.roads, -0.05)),
    ]


def match_markers(header: Header, match: Match) -> list[Marker]:
    pairs = match.correspondences
    seen_m = _at(match.best_guess.apply(pairs.base_m), _WALL_HEIGHT_M)
    links_m = np.stack([seen_m, _at(pairs.map_m, 0.0)], axis=1)[pairs.inlier]
    return [
        _marker(header, "matches", Marker.LINE_LIST, INLIER, 0.15, links_m),
        _marker(header, "walls on the map", Marker.POINTS, INLIER, 0.5, seen_m[pairs.inlier]),
        _marker(header, "other walls", Marker.POINTS, OUTLIER, 0.4, seen_m[~pairs.inlier]),
    ]


def track_marker(header: Header, track_m: Sequence[tuple[float, float]]) -> Marker:
    points_m = _at(np.array(track_m if len(track_m) > 1 else []), 0.1)
    return _marker(header, "track", Marker.LINE_STRIP, _TRACK, 0.4, points_m)


def _at(points_m: Array, height_m: float) -> Array:
    return np.pad(points_m.reshape(-1, 2), ((0, 0), (0, 1)), constant_values=height_m)


def _marker(
    header: Header, name: str, kind: int, colour: Colour, size_m: float, points_m: Array
) -> Marker:
    blue, green, red = (value / 255 for value in colour)
    return Marker(
        header=header,
        ns=name,
        type=kind,
        action=Marker.ADD if len(points_m) else Marker.DELETE,
        scale=Vector3(x=size_m, y=size_m if kind == Marker.POINTS else 0.0),
        color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
        points=[Point(x=x, y=y, z=z) for x, y, z in points_m.reshape(-1, 3).tolist()],
    )
