"""The present moment as the sensors' stamps tell it, for a core that reads no clock."""

from xview_localizer.errors import SensorError

_JUMP_NS, _LEAD_NS = 10**9, 500_000_000


class Timeline:
    """Odometry keeps the time. One wrong stamp, from it or any sensor, moves nothing."""

    def __init__(self, max_delay_s: float) -> None:
        self._max_delay_ns = max_delay_s * 1e9
        self.now_ns = 0
        self._odometry_ns: int | None = None
        self._doubted_ns: int | None = None  # an odometry stamp that the next one must bear out
        self._in_step: set[str] = set()  # the sensors that have shared the odometry's clock
        self._first_ns: dict[str, int] = {}  # each one's first stamp since the last odometry

    def advance(self, sensor: str, stamp_ns: int) -> bool:
        """Whether time has started again, as in a looping bag, which voids what came before."""
        restarted = sensor == "odom" and self._follow_odometry(stamp_ns)
        if sensor != "odom" and self._odometry_ns is not None:
            self._require_in_step(sensor, stamp_ns, stamp_ns - self._odometry_ns)
        self.now_ns = stamp_ns if restarted else max(self.now_ns, stamp_ns)
        return restarted

    def _follow_odometry(self, stamp_ns: int) -> bool:
        previous_ns, doubted_ns, self._doubted_ns = self._odometry_ns, self._doubted_ns, None
        if previous_ns is not None and not -_JUMP_NS < stamp_ns - previous_ns < _JUMP_NS:
            borne_out = doubted_ns is not None and 0 < stamp_ns - doubted_ns < 2 * _JUMP_NS
            if not borne_out:
                self._doubted_ns = stamp_ns
                raise SensorError(
                    f"a stamp jumped by {(stamp_ns - previous_ns) / 1e9:+.1f} s; check its clock"
                )
        self._odometry_ns, self._first_ns = stamp_ns, {}
        if previous_ns is None:
            return self.now_ns > stamp_ns + self._max_delay_ns
        return stamp_ns <= previous_ns - _JUMP_NS

    def _require_in_step(self, sensor: str, stamp_ns: int, ahead_ns: int) -> None:
        odometry_stopped = stamp_ns - self._first_ns.setdefault(sensor, stamp_ns) > _LEAD_NS / 2
        if -self._max_delay_ns <= ahead_ns <= _LEAD_NS:
            self._in_step.add(sensor)
        elif not (ahead_ns > 0 and odometry_stopped and sensor in self._in_step):
            raise SensorError(
                f"its stamps are {ahead_ns / 1e9:+.1f} s from the odometry's; "
                "put the sensors on one clock"
            )
