"""The present moment as the sensors' stamps tell it, for a core that reads no clock."""

from xview_localizer.errors import SensorError

_RESTART_NS = 10**9


class Timeline:
    """Odometry keeps the time. Other sensors may stray from it only once it has stopped."""

    def __init__(self, max_delay_s: float) -> None:
        self._max_delay_ns = max_delay_s * 1e9
        self.now_ns = 0
        self._odometry_ns: int | None = None
        self._first_ns: dict[str, int] = {}  # each sensor's first stamp since the last odometry

    def restarts(self, sensor: str, stamp_ns: int) -> bool:
        """Whether this stamp voids what came before, as in a looping bag. A late one does not."""
        if sensor != "odom":
            return False
        if self._odometry_ns is None:
            return self.now_ns > stamp_ns + self._max_delay_ns
        return stamp_ns < self._odometry_ns - _RESTART_NS

    def advance(self, sensor: str, stamp_ns: int) -> None:
        if sensor == "odom":
            self._odometry_ns, self._first_ns = stamp_ns, {}
        elif self._odometry_ns is not None:
            apart_ns = stamp_ns - self._odometry_ns
            odometry_stopped = stamp_ns - self._first_ns.setdefault(sensor, stamp_ns) > _RESTART_NS
            if abs(apart_ns) > self._max_delay_ns and not odometry_stopped:
                raise SensorError(
                    f"its stamps are {apart_ns / 1e9:+.1f} s from the odometry's; "
                    "put the sensors on one clock"
                )
        self.now_ns = max(self.now_ns, stamp_ns)
