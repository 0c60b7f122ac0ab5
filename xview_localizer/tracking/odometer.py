"""Raw dead reckoning between any two recent moments, whatever order the messages came in."""

import math
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import NamedTuple

from xview_localizer.geometry.pose import Pose2

_GYRO_STALE_NS, _WHEELS_STALE_NS = 250_000_000, 500_000_000
_HARD_BRAKING_M_S2 = 3.0
_SPEED_MEMORY_S = 5.0  # after this long, the last known speed says nothing


class Motion(NamedTuple):
    """A step in the frame of its start, with no scale or bias corrected."""

    step: Pose2
    distance_m: float
    gyro_s: float  # for how long the turn came from the gyro
    wheels_s: float  # and from the wheels
    blind_s: float  # and from nowhere
    blind_m2: float  # variance of the position, from driving on with no odometry

    @property
    def duration_s(self) -> float:
        return self.gyro_s + self.wheels_s + self.blind_s


class _Samples:
    """Each sample holds until the next one."""

    def __init__(self, width: int) -> None:
        self.stamps_ns: list[int] = []
        self._values: list[tuple[float, ...]] = []
        self._nothing = (0.0,) * width

    def add(self, stamp_ns: int, values: tuple[float, ...], history_ns: int) -> None:
        at = bisect_right(self.stamps_ns, stamp_ns)
        self.stamps_ns.insert(at, stamp_ns)
        self._values.insert(at, values)
        old = bisect_left(self.stamps_ns, stamp_ns - history_ns)
        del self.stamps_ns[:old], self._values[:old]

    def at(self, stamp_ns: int) -> tuple[float, tuple[float, ...]]:
        """The sample in force, and its age in nanoseconds. The first also serves just before."""
        if not self.stamps_ns:
            return math.inf, self._nothing
        at = max(bisect_right(self.stamps_ns, stamp_ns) - 1, 0)
        return abs(stamp_ns - self.stamps_ns[at]), self._values[at]

    def between(self, start_ns: int, end_ns: int) -> list[int]:
        stamps_ns = self.stamps_ns
        return stamps_ns[bisect_right(stamps_ns, start_ns) : bisect_left(stamps_ns, end_ns)]


class Odometer:
    def __init__(self, history_ns: int) -> None:
        self._history_ns = history_ns
        self._wheels, self._gyro = _Samples(3), _Samples(1)

    def add_twist(self, stamp_ns: int, twist: tuple[float, float, float]) -> None:
        """Speeds ahead and to the left, and the turn rate."""
        self._wheels.add(stamp_ns, twist, self._history_ns)

    def add_turn_rate(self, stamp_ns: int, rate_rad_s: float) -> None:
        self._gyro.add(stamp_ns, (rate_rad_s,), self._history_ns)

    def twist(self, stamp_ns: int) -> tuple[float, ...] | None:
        age_ns, twist = self._wheels.at(stamp_ns)
        return twist if age_ns < _WHEELS_STALE_NS else None

    def step(self, from_ns: int, to_ns: int) -> Pose2:
        """Forwards or backwards in time."""
        step = self.motion(min(from_ns, to_ns), max(from_ns, to_ns)).step
        return step if from_ns <= to_ns else step.inverse()

    def motion(self, start_ns: int, end_ns: int) -> Motion:
        changes_ns = self._wheels.between(start_ns, end_ns) + self._gyro.between(start_ns, end_ns)
        x_m = y_m = yaw_rad = distance_m = gyro_s = wheels_s = blind_s = blind_m2 = 0.0
        for from_ns, to_ns in pairwise([start_ns, *sorted(changes_ns), end_ns]):
            step_s, middle_ns = (to_ns - from_ns) / 1e9, (from_ns + to_ns) // 2
            wheels_age_ns, (ahead, left, rate_rad_s) = self._wheels.at(middle_ns)
            gyro_age_ns, (gyro_rad_s,) = self._gyro.at(middle_ns)
            if gyro_age_ns < _GYRO_STALE_NS:
                rate_rad_s, gyro_s = gyro_rad_s, gyro_s + step_s
            elif wheels_age_ns < _WHEELS_STALE_NS:
                wheels_s += step_s
            else:
                rate_rad_s, blind_s = 0.0, blind_s + step_s
            if wheels_age_ns >= _WHEELS_STALE_NS:
                # The rate at which the square of (acceleration * age² / 2) grows.
                age_s = min(wheels_age_ns / 1e9, _SPEED_MEMORY_S)
                blind_m2 += _HARD_BRAKING_M_S2**2 * age_s**3 * step_s
                if age_s == _SPEED_MEMORY_S:
                    ahead = left = 0.0
            middle_rad = yaw_rad + rate_rad_s * step_s / 2
            cos, sin = math.cos(middle_rad), math.sin(middle_rad)
            x_m += (cos * ahead - sin * left) * step_s
            y_m += (sin * ahead + cos * left) * step_s
            yaw_rad += rate_rad_s * step_s
            distance_m += math.hypot(ahead, left) * step_s
        return Motion(Pose2(x_m, y_m, yaw_rad), distance_m, gyro_s, wheels_s, blind_s, blind_m2)
