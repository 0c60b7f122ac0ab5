"""Readings carried from their sensors' frames to the vehicle's, lever arms included."""

import math
from collections import deque

import numpy as np

from xview_localizer.config import Frames
from xview_localizer.errors import SensorError
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import heading_rad, level_from_base, transform_of
from xview_localizer.sensors.decode import MAX_RATE_RAD_S, MAX_SPEED_M_S
from xview_localizer.sensors.readings import (
    Imu,
    Link,
    Odometry,
    Quaternion,
    Stamped,
    Transforms,
    Vector,
)
from xview_localizer.sensors.rig import Rig

_ATTITUDE_AGE_NS = 300_000_000
_LONGEST_STEP_NS = 10**9


class Vehicle:
    def __init__(self, frames: Frames) -> None:
        self.rig = Rig(frames)
        self._ups: deque[tuple[int, Array]] = deque(maxlen=400)
        self._odom = frames.odom
        self._odometry: Odometry | None = None  # the latest
        self._odom_link: Link | None = None  # and the latest that TF has from `odom`

    def add_transforms(self, transforms: Transforms) -> None:
        self.rig.add(transforms)
        for link in transforms.links:
            if link.parent == self._odom and self.rig.has(link.child):
                self._odom_link = link

    def add_imu(self, imu: Imu) -> float | None:
        """Keep the attitude for levelling, and return the turn rate about the vertical."""
        base_from_imu = self.rig.base_from(imu.frame_id)[:3, :3]
        up = base_from_imu @ imu.up if imu.up else np.array([0.0, 0.0, 1.0])
        if imu.up:
            self._ups.append((imu.stamp_ns, up))
        return float(up @ base_from_imu @ imu.rate_rad_s) if imu.rate_rad_s else None

    def add_odometry(self, odometry: Odometry) -> tuple[float, float, float]:
        """Return the base's speeds ahead and to the left, and its turn rate."""
        previous, self._odometry = self._odometry, odometry
        twist = self._twist(previous, odometry)
        if math.hypot(*twist[:2]) > MAX_SPEED_M_S or abs(twist[2]) > MAX_RATE_RAD_S:
            raise SensorError(
                f"odometry jumps at {math.hypot(*twist[:2]):.3g} m/s and {twist[2]:.3g} rad/s; "
                "check its publisher"
            )
        return twist

    def in_odom(self) -> tuple[int, Pose2] | None:
        """The base's latest pose in `odom`, and its stamp. Users will chain TF's, so that wins."""
        odometry, link = self._odometry, self._odom_link
        if link and odometry and abs(link.stamp_ns - odometry.stamp_ns) < _LONGEST_STEP_NS:
            return link.stamp_ns, self._base_pose(link.child, link.translation_m, link.rotation)
        if odometry and not link and odometry.odom_frame_id in ("", self._odom):
            return odometry.stamp_ns, self._odometry_pose(odometry)
        return None

    def _twist(self, previous: Odometry | None, odometry: Odometry) -> tuple[float, float, float]:
        base_from_child = self.rig.base_from(odometry.frame_id)
        step_ns = odometry.stamp_ns - previous.stamp_ns if previous else 0
        # Some sources fill in only the pose.
        without_twist = not any(odometry.velocity_m_s + odometry.rate_rad_s)
        if previous and without_twist and 0 < step_ns < _LONGEST_STEP_NS:
            step = self._odometry_pose(previous).inverse() @ self._odometry_pose(odometry)
            return step.x_m * 1e9 / step_ns, step.y_m * 1e9 / step_ns, step.yaw_rad * 1e9 / step_ns
        x_m, y_m, _ = base_from_child[:3, 3]
        ahead, left, _ = base_from_child[:3, :3] @ odometry.velocity_m_s
        rate_rad_s = float(base_from_child[2, :3] @ odometry.rate_rad_s)
        return ahead + rate_rad_s * y_m, left - rate_rad_s * x_m, rate_rad_s

    def _odometry_pose(self, odometry: Odometry) -> Pose2:
        return self._base_pose(odometry.frame_id, odometry.position_m, odometry.orientation)

    def _base_pose(self, child: str, position_m: Vector, orientation: Quaternion) -> Pose2:
        pose = transform_of(position_m, orientation) @ np.linalg.inv(self.rig.base_from(child))
        return Pose2(float(pose[0, 3]), float(pose[1, 3]), heading_rad(pose))

    def level_from(self, reading: Stamped) -> Array:
        """From a sensor's frame to the levelled base, taken as level if no attitude is recent."""
        level, stamp_ns = np.eye(4), reading.stamp_ns
        if self._ups:
            nearest_ns, up = min(self._ups, key=lambda item: abs(item[0] - stamp_ns))
            if abs(nearest_ns - stamp_ns) < _ATTITUDE_AGE_NS:
                level[:3, :3] = level_from_base(up)
        return level @ self.rig.base_from(reading.frame_id)
