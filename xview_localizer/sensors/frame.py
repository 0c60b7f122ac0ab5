"""One moment as a matcher sees it: levelled, with the vehicle at the origin and x ahead."""

from dataclasses import dataclass

import cv2
import numpy as np

from xview_localizer.geometry.pose import Array
from xview_localizer.sensors.readings import Cloud

_BLIND_M = 0.5  # drivers write a missing return as zeros
_FARTHEST_M = 10_000.0


@dataclass(frozen=True, eq=False)
class Frame:
    stamp_ns: int
    points_m: Array  # (N, 3) float32, all finite, with z against gravity
    lidar_m: Array  # (3,) where the rays start


def level_cloud(cloud: Cloud, level_from_lidar: Array) -> Frame:
    """`level_from_lidar` is 4 x 4."""
    points_m, matrix = cloud.points_m, level_from_lidar[:3]
    range_sq = np.einsum("ij,ij->i", points_m, points_m)
    returned = (range_sq > _BLIND_M**2) & (range_sq < _FARTHEST_M**2)
    if not returned.all():
        points_m = np.compress(returned, points_m, axis=0)
    if len(points_m):
        points_m = cv2.transform(points_m[None], matrix)[0]
    return Frame(cloud.stamp_ns, points_m, matrix[:, 3].copy())
