"""The pipeline that the node and replay both drive. It imports no ROS and reads no clock."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from xview_localizer.config import Config
from xview_localizer.errors import SensorError
from xview_localizer.geometry.pose import Pose2
from xview_localizer.health import Health
from xview_localizer.maps.atlas import TOWN_M, Atlas, choose_frame, require_coverage
from xview_localizer.maps.patch import MapPatch
from xview_localizer.maps.sources import Map, needed_maps
from xview_localizer.match import Match, Matcher, SearchRegion
from xview_localizer.matchers import make_matcher
from xview_localizer.matchers.several import configs_by_method
from xview_localizer.sensors.capture import Capture, Collector
from xview_localizer.sensors.frame import Frame
from xview_localizer.sensors.readings import (
    Calibration,
    Cloud,
    Depth,
    Fix,
    Imu,
    InitialPose,
    Odometry,
    Picture,
    Reading,
    Transforms,
)
from xview_localizer.sensors.vehicle import Vehicle
from xview_localizer.timeline import Timeline
from xview_localizer.tracking.integrity import State
from xview_localizer.tracking.tracker import Estimate, Forget, Tracker
from xview_localizer.tracking.unaided import Position

if TYPE_CHECKING:
    from xview_localizer.runtime.engine import Runtime

_AHEAD_S = 0.5
_SENSORS = {
    Cloud: "points",
    Picture: "image",
    Depth: "depth",
    Imu: "imu",
    Fix: "fix",
    Odometry: "odom",
}


class Matched(NamedTuple):
    frame: Frame
    patch: MapPatch
    match: Match


@dataclass(frozen=True, eq=False)
class Job:
    """The slow part of a frame. It shares no state with the tracker, so any thread may run it."""

    method: str
    matcher: Matcher
    capture: Capture
    patch: Future[MapPatch]
    region: SearchRegion

    def run(self) -> Matched:
        frame, patch = self.capture.frame(), self.patch.result()
        match = self.matcher.match(frame, patch, self.region)
        return Matched(frame, patch, replace(match, method=self.method))


class Localizer:
    """Give it every reading with `add`. For each capture, run its `job` and `correct` by it."""

    def __init__(self, config: Config, maps: Sequence[Map]) -> None:
        self.config, self.maps = config, maps
        configs = configs_by_method(config)
        self.matchers = {method: make_matcher(own) for method, own in configs.items()}
        self._matched_maps = [
            each
            for method, matcher in self.matchers.items()
            for each in needed_maps(maps, matcher.layers, method)
        ]
        sensors = {method: matcher.sensors for method, matcher in self.matchers.items()}
        self.vehicle, self.health = Vehicle(config.frames), Health(sensors)
        self._collectors = {
            method: Collector(config, own, self.vehicle, self._step)
            for method, own in sensors.items()
        }
        self.atlas: Atlas | None = None  # None until the origin is known
        self._pending_pose: InitialPose | None = None
        self._settle_origin(None)
        self.restart()

    @property
    def runtimes(self) -> dict[str, "Runtime"]:
        """Of the methods that have networks."""
        return {method: each.runtime for method, each in self.matchers.items() if each.runtime}

    def name_cameras(self, image_topics: Sequence[str]) -> None:
        for collector in self._collectors.values():
            collector.image_topics = image_topics

    def process(self, reading: Reading) -> list[Matched]:
        """The whole way from a reading to a corrected belief, for callers that can wait."""
        done = []
        for method, capture in self.add(reading).items():
            if job := self.job(method, capture):
                with self.health.contain(method, "match"):
                    matched = job.run()
                    self.correct(matched.match)
                    done.append(matched)
        return done

    def add(self, reading: Reading) -> dict[str, Capture]:
        """The frames that this reading completes, by method.

        Raises an `XviewError` that says why, if the reading is of no use or of limited use.
        """
        if isinstance(reading, Transforms):
            self.vehicle.add_transforms(reading)
        elif isinstance(reading, InitialPose):
            self._add_initial_pose(reading)
        elif not isinstance(reading, Calibration):
            self._keep_time(_SENSORS[type(reading)], reading.stamp_ns)
        if isinstance(reading, Odometry):
            self.tracker.odometer.add_twist(reading.stamp_ns, self.vehicle.add_odometry(reading))
        elif isinstance(reading, Imu) and (rate := self.vehicle.add_imu(reading)) is not None:
            self.tracker.odometer.add_turn_rate(reading.stamp_ns, rate)
        elif isinstance(reading, Fix):
            self._add_fix(reading)
        return self._collect(reading)

    def job(self, method: str, capture: Capture) -> Job | None:
        """None if there is nothing to look for in this frame."""
        if not self.atlas or not (region := self.tracker.region(capture.stamp_ns, method)):
            return None
        # The longest reach, so that the methods share their patches.
        reach_m = self.config.search.radius_m + max(m.reach_m for m in self.matchers.values())
        patch = self.atlas.load(region.centre.xy, reach_m)
        self.atlas.load_round(region.centre.xy, reach_m)
        return Job(method, self.matchers[method], capture, patch, region)

    def errand(self, matched: Matched) -> Callable[[], None] | None:
        """Work for the matcher's spare time: encoding the map where the vehicle soon will be."""
        estimate = self.estimate(self.now_ns)
        if not (estimate and estimate.twist and estimate.state == State.TRACKING):
            return None
        soon = estimate.map_from_base @ Pose2(*(_AHEAD_S * rate for rate in estimate.twist))
        matcher = self.matchers[matched.match.method]
        return partial(matcher.look_ahead, matched.frame, matched.patch, soon)

    def correct(self, match: Match) -> None:
        if match.stamp_ns <= self.now_ns:  # or else time restarted while it was being made
            self.tracker.add(match)

    def estimate(self, stamp_ns: int) -> Estimate | None:
        return self.tracker.estimate(stamp_ns)

    def map_from_odom(self) -> Pose2 | None:
        """The correction, with both of its halves taken at one stamp."""
        if not (placed := self.vehicle.in_odom()) or not (estimate := self.estimate(placed[0])):
            return None
        return estimate.map_from_base @ placed[1].inverse()

    def relocalize(self) -> None:
        self.tracker.add(Forget(self.now_ns))

    @property
    def now_ns(self) -> int:
        """The latest stamp from any sensor; zero before the first."""
        return self._timeline.now_ns

    def restart(self) -> None:
        """Forget the drive so far. The rig, the map and its origin stay."""
        self.tracker = Tracker(self.config)
        self._timeline = Timeline(self.config.tracking.max_delay_s)

    def _collect(self, reading: Reading) -> dict[str, Capture]:
        captures, sensor = {}, _SENSORS.get(type(reading), "camera_info")
        for method, collector in self._collectors.items():
            if sensor in self.matchers[method].sensors or isinstance(reading, Calibration):
                with self.health.contain(method, sensor):
                    if capture := collector.add(reading):
                        captures[method] = capture
        return captures

    def _step(self, from_ns: int, to_ns: int) -> Pose2:
        return self.tracker.odometer.step(from_ns, to_ns)

    def _keep_time(self, sensor: str, stamp_ns: int) -> None:
        if self._timeline.advance(sensor, stamp_ns):
            self.tracker = Tracker(self.config)
        self.health.heard_ns[sensor] = stamp_ns
        self.tracker.advance(self.now_ns)
        if self._pending_pose and sensor == "odom":
            pose, self._pending_pose = self._pending_pose, None
            # RViz stamps a click by its own clock, which need not be the vehicle's.
            recent = 0 <= stamp_ns - pose.stamp_ns < self.config.tracking.max_delay_s * 0.5e9
            self.tracker.add(pose if recent else replace(pose, stamp_ns=stamp_ns))

    def _settle_origin(self, position: tuple[float, float] | None) -> None:
        if not self.atlas and (frame := choose_frame(self.maps, self.config.origin, position)):
            self.atlas = Atlas(self.maps, frame)

    def _add_fix(self, fix: Fix) -> None:
        require_coverage(self._matched_maps, fix.lat, fix.lon, TOWN_M)
        antenna_m = self.vehicle.level_from(fix)[:2, 3]
        self._settle_origin((fix.lat, fix.lon))
        assert self.atlas
        self.tracker.add(Position.of(fix, self.atlas.frame, antenna_m, self.config.gnss))
        # Just off the map's edge, a fix still guides the vehicle.
        require_coverage(self._matched_maps, fix.lat, fix.lon, self.config.search.radius_m)

    def _add_initial_pose(self, pose: InitialPose) -> None:
        """It waits for the next odometry, which may be the first."""
        if pose.frame_id not in ("", self.config.frames.map):
            raise SensorError(
                f"the pose is in {pose.frame_id}; send it in {self.config.frames.map}"
            )
        if not self.atlas:
            raise SensorError(
                "the map is large and has no origin yet; set origin.lat and origin.lon"
            )
        lat, lon = self.atlas.frame.to_lat_lon(*pose.pose.xy)
        require_coverage(self._matched_maps, lat, lon, self.config.search.radius_m)
        self._pending_pose = pose
