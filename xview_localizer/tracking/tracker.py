"""Applies fixes and matches at their sensor time, and answers where the vehicle is."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from xview_localizer.config import Config
from xview_localizer.errors import SensorError
from xview_localizer.geometry.pose import Array, Pose2, major_sigma_m
from xview_localizer.match import Match, SearchRegion
from xview_localizer.sensors.readings import InitialPose
from xview_localizer.tracking import integrity, kalman
from xview_localizer.tracking.belief import Belief
from xview_localizer.tracking.integrity import State
from xview_localizer.tracking.odometer import Odometer
from xview_localizer.tracking.unaided import Position, Unaided

_SEARCH_EVERY_M, _SEARCH_EVERY_S = 6.0, 5.0
_TICK_NS = 500_000_000
# Neighbouring buildings are misplaced together, which no amount of matching averages out.
_MAP_ERROR = np.diag([0.5, 0.5, 0.005]) ** 2


@dataclass(frozen=True)
class Tick:
    """Carries the belief forward when nothing else does."""

    stamp_ns: int


@dataclass(frozen=True)
class Forget:
    """Drops every place that the map has suggested."""

    stamp_ns: int


Event = Position | InitialPose | Match | Tick | Forget


@dataclass(frozen=True, eq=False)
class Estimate:
    stamp_ns: int
    state: State
    reason: str  # why the state is not `tracking`
    map_from_base: Pose2
    covariance: Array  # (3, 3) of x, y and yaw
    unaided: Pose2  # what GNSS and odometry give without the map
    twist: tuple[float, float, float] | None  # speeds ahead and to the left, and the turn rate
    odometry_scale: float  # true distance over reported distance
    gyro_bias_rad_s: float
    hypotheses: int
    evidence: float


class Tracker:
    """Keeps the last seconds of events, so that a late one is slotted in and the rest redone."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._delay_ns = round(config.tracking.max_delay_s * 1e9)
        self.odometer = Odometer(self._delay_ns + 4 * _TICK_NS)
        self._log: list[tuple[Event, Belief]] = []

    def advance(self, stamp_ns: int) -> None:
        """Call as time passes, so that the belief never falls behind the odometer's memory."""
        if self._log and stamp_ns - self._log[-1][1].stamp_ns > 2 * _TICK_NS:
            self.add(Tick(stamp_ns - _TICK_NS))  # the readings before this have all come

    def add(self, event: Event) -> None:
        late_ns = self._log[-1][1].stamp_ns - event.stamp_ns if self._log else 0
        if late_ns > self._delay_ns:
            if isinstance(event, Match):
                raise SensorError(
                    f"a match came {late_ns / 1e9:.1f} s after its frame; use a faster model or a "
                    "GPU, lower search.max_starts, or raise tracking.max_delay_s"
                )
            raise SensorError(
                f"a reading is {late_ns / 1e9:.1f} s behind the others; synchronise the sensors' "
                "clocks, or raise tracking.max_delay_s"
            )
        at = bisect_right(self._log, event.stamp_ns, key=lambda entry: entry[1].stamp_ns)
        redo = [event, *(later for later, _ in self._log[at:])]
        del self._log[at:]
        for each in redo:
            if belief := self._applied(each):
                self._log.append((each, belief))
        while (
            self._log[1:] and self._log[-1][1].stamp_ns - self._log[1][1].stamp_ns > self._delay_ns
        ):
            del self._log[0]

    def estimate(self, stamp_ns: int) -> Estimate | None:
        """None before the first prior."""
        belief = self._belief(stamp_ns)
        if belief is None:
            return None
        reason = integrity.objection(belief.hypotheses, self._config.tracking.min_distance_m)
        unaided = belief.unaided.collapsed()
        if not reason:
            state, chosen = State.TRACKING, belief.hypotheses[0].state
        elif last := integrity.coasting(belief.hypotheses, unaided):
            state, chosen = State.COASTING, last
        else:
            state, chosen = State.SEARCHING, unaided
        covariance = chosen.pose_covariance + (0 if state == State.SEARCHING else _MAP_ERROR)
        scale, twist = float(chosen.mean[kalman.SCALE]), self.odometer.twist(stamp_ns)
        return Estimate(
            stamp_ns,
            state,
            reason,
            chosen.pose,
            covariance,
            unaided.pose,
            (scale * twist[0], scale * twist[1], twist[2]) if twist else None,
            scale,
            float(chosen.mean[kalman.GYRO_BIAS]),
            len(belief.hypotheses),
            belief.hypotheses[0].evidence if belief.hypotheses else 0.0,
        )

    def region(self, stamp_ns: int) -> SearchRegion | None:
        """What a matcher should examine in a frame taken then; None if it would be no use."""
        belief = self._belief(stamp_ns)
        if belief is None:
            return None
        candidates = tuple(h.pose for h in belief.hypotheses if not h.blurred)
        since_s, since_m = belief.since(belief.searched)
        due = since_m >= _SEARCH_EVERY_M or since_s >= _SEARCH_EVERY_S
        if due and integrity.objection(belief.hypotheses, self._config.tracking.min_distance_m):
            # Any heading and the whole radius, however sure GNSS is: it may be lying.
            centre, radius_m = belief.unaided.collapsed(), self._config.search.radius_m
            if (
                3 * major_sigma_m(centre.covariance) > radius_m
            ):  # as when GNSS has been gone a while
                centre = integrity.coasting(belief.hypotheses, centre) or centre
            return SearchRegion(centre.pose, radius_m, math.pi, candidates)
        return SearchRegion(candidates[0], 0.0, 0.0, candidates) if candidates else None

    def _belief(self, stamp_ns: int) -> Belief | None:
        at = bisect_right(self._log, stamp_ns, key=lambda entry: entry[1].stamp_ns)
        if not at:
            return None
        belief = self._log[at - 1][1]
        return belief.moved(stamp_ns, self.odometer.motion(belief.stamp_ns, stamp_ns), self._config)

    def _applied(self, event: Event) -> Belief | None:
        if isinstance(event, InitialPose):
            return Belief(
                event.stamp_ns, Unaided.from_pose(event.stamp_ns, event.pose, event.covariance)
            )
        belief = self._belief(event.stamp_ns)
        if isinstance(event, Position):
            if belief is None:
                return Belief(event.stamp_ns, Unaided.from_position(event))
            return replace(belief, unaided=belief.unaided.corrected(event))
        if belief and isinstance(event, Match):
            return belief.with_match(event, self._config)
        if belief and isinstance(event, Forget):
            return Belief(event.stamp_ns, belief.unaided)
        return belief
