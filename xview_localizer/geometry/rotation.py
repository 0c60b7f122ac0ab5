"""Rotations in space, as 3 x 3 matrices."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from xview_localizer.geometry.pose import Array, Pose2


def matrix_of(quaternion_xyzw: Sequence[float]) -> Array:
    return np.asarray(Rotation.from_quat(quaternion_xyzw).as_matrix())


def transform_of(translation_m: Sequence[float], quaternion_xyzw: Sequence[float]) -> Array:
    """A 4 x 4 rigid transform."""
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = matrix_of(quaternion_xyzw), translation_m
    return transform


def planar_transform(pose: Pose2, height_m: float = 0.0) -> Array:
    return transform_of((pose.x_m, pose.y_m, height_m), yaw_quaternion(pose.yaw_rad))


def yaw_quaternion(yaw_rad: float) -> tuple[float, float, float, float]:
    """x, y, z and w of a turn about the vertical."""
    return 0.0, 0.0, math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)


def heading_rad(matrix: Array) -> float:
    """Where the rotated x axis points, seen from above."""
    return math.atan2(matrix[1, 0], matrix[0, 0])


def level_from_base(up: Array) -> Array:
    """Undo roll and pitch, given the unit vertical in the body's frame. The heading is kept."""
    roll_rad, pitch_rad = math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(up[1], up[2]))
    return np.asarray(Rotation.from_euler("xy", [roll_rad, pitch_rad]).as_matrix())
