"""Readings carried from their sensors' frames to the vehicle's, lever arms included."""

from collections import deque

import numpy as np

from xview_localizer.config import Frames
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import heading_rad, level_from_base, transform_of
from xview_localizer.sensors.readings import Imu, Odometry, Stamped
from xview_localizer.sensors.rig import Rig

_ATTITUDE_AGE_NS = 300_000_000
_LONGEST_STEP_NS = 10**9


class Vehicle:
    def __init__(self, frames: Frames) -> None:
        self.rig = Rig(frames)
        self._ups: deque[tuple[int, Array]] = deque(maxlen=400)
        self.odometry: Odometry | None = None  # the latest

    def add_imu(self, imu: Imu) -> float | None:
        """Keep the attitude for levelling, and return the turn rate about the vertical."""
        base_from_imu = self.rig.base_from(imu.frame_id)[:3, :3]
        up = base_from_imu @ imu.up if imu.up else np.array([0.0, 0.0, 1.0])
        if imu.up:
            self._ups.append((imu.stamp_ns, up))
        return float(up @ base_from_imu @ imu.rate_rad_s) if imu.rate_rad_s else None

    def add_odometry(self, odometry: Odometry) -> tuple[float, float, float]:
        """Return the base's speeds ahead and to the left, and its turn rate."""
        base_from_child = self.rig.base_from(odometry.frame_id)
        previous, self.odometry = self.odometry, odometry
        step_ns = odometry.stamp_ns - previous.stamp_ns if previous else 0
        # Some sources fill in only the pose.
        without_twist = not any(odometry.velocity_m_s + odometry.rate_rad_s)
        if previous and without_twist and 0 < step_ns < _LONGEST_STEP_NS:
            step = self.odom_from_base(previous).inverse() @ self.odom_from_base(odometry)
            return step.x_m * 1e9 / step_ns, step.y_m * 1e9 / step_ns, step.yaw_rad * 1e9 / step_ns
        x_m, y_m, _ = base_from_child[:3, 3]
        ahead, left, _ = base_from_child[:3, :3] @ odometry.velocity_m_s
        rate_rad_s = float(base_from_child[2, :3] @ odometry.rate_rad_s)
        return ahead + rate_rad_s * y_m, left - rate_rad_s * x_m, rate_rad_s

    def odom_from_base(self, odometry: Odometry) -> Pose2:
        child_from_base = np.linalg.inv(self.rig.base_from(odometry.frame_id))
        pose = transform_of(odometry.position_m, odometry.orientation) @ child_from_base
        return Pose2(float(pose[0, 3]), float(pose[1, 3]), heading_rad(pose))

    def level_from(self, reading: Stamped) -> Array:
        """From a sensor's frame to the levelled base, taken as level if no attitude is recent."""
        level, stamp_ns = np.eye(4), reading.stamp_ns
        if self._ups:
            nearest_ns, up = min(self._ups, key=lambda item: abs(item[0] - stamp_ns))
            if abs(nearest_ns - stamp_ns) < _ATTITUDE_AGE_NS:
                level[:3, :3] = level_from_base(up)
        return level @ self.rig.base_from(reading.frame_id)
