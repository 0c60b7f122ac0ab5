"""A simulated vehicle's sensors, as the messages that it would record."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial.transform import Rotation

from xview_localizer.errors import MapError
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2, rotation
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.maps.atlas import require_coverage
from xview_localizer.maps.pack import MapPack
from xview_localizer.maps.patch import MapPatch, cut_patch
from xview_localizer.replay import messages
from xview_localizer.replay.feed import Progress
from xview_localizer.replay.recording import Record
from xview_localizer.replay.tables import POSE_COLUMNS, pose_cells
from xview_localizer.sim.cameras import RIGS
from xview_localizer.sim.looks import renderers
from xview_localizer.sim.route import given_route, random_route
from xview_localizer.sim.world import Lidar, World

START_NS = 1_800_000_000 * 10**9
_TICK_NS = 20_000_000
_TICK_S = _TICK_NS / 1e9
_WORLD_M = 1000.0  # each way from the middle of a larger map, for a random drive
_SEEN_M = 170.0  # from the way: a search's radius, and then half of a tile
_TICKS_PER_SCAN, _TICKS_PER_FIX = 10, 50
_BASE_FROM_LIDAR, _BASE_FROM_ANTENNA = Pose2(1.2, 0.0, 0.2), Pose2(-0.4, 0.3, 0.0)


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    duration_s: float = 60.0
    speed_m_s: float = 9.0
    gnss_error_m: float = 22.0  # its typical length
    wrong_buildings: float = 0.1
    unmapped_buildings: float = 0.0
    lidar: Lidar = field(default_factory=Lidar)
    rig: str = "none"
    degradation: str = ""


class Drive:
    def __init__(self, pack: MapPack, scenario: Scenario, route: Array | None = None) -> None:
        """`route` is (N, 2) latitudes and longitudes. Without one, turns are random."""
        self.scenario, self.cameras = scenario, RIGS[scenario.rig]
        rng = np.random.default_rng([scenario.seed, 0])
        along_m = np.arange(round(scenario.duration_s / _TICK_S) + 1) * _TICK_S * scenario.speed_m_s
        self.frame = LocalFrame(*(pack.info.bounds.centre if route is None else route[0]))
        told = None if route is None else given_route(self.frame.to_xy(*route.T), along_m)
        patch = _surroundings(pack, self.frame, told)
        world = World.like(patch, rng, scenario.wrong_buildings)
        poses = random_route(_open_roads(pack, patch), along_m, rng) if told is None else told
        self.poses = [Pose2.of(row) for row in poses]
        self.stamps_ns = (START_NS + np.arange(len(poses)) * _TICK_NS).tolist()

        way = shapely.LineString(poses[:, :2]).simplify(0.1)
        self.area = way.buffer(_SEEN_M)
        self.world = world.with_unmapped(patch, scenario.unmapped_buildings, rng).along(
            way, _SEEN_M
        )
        if self.cameras:
            self._from_the_road, self.from_above = renderers(self.world, patch, self.area, rng)

    def records(self, progress: Progress | None = None) -> Iterator[Record]:
        """Odometry is a few percent off, the gyro is biased, and GNSS has a wandering error."""
        rng, lidar = np.random.default_rng([self.scenario.seed, 1]), self.scenario.lidar
        scale, gyro_bias, wheel_bias = rng.normal((1, 0, 0), (0.02, 1e-3, 3e-3))
        error_m = self.scenario.gnss_error_m
        gnss_offset_m, gnss_drift_m = error_m * rotation(rng.uniform(0, math.tau))[0], np.zeros(2)
        mounts = {
            name: planar_transform(pose, lidar.height_m)
            for name, pose in (("lidar", _BASE_FROM_LIDAR), ("gnss", _BASE_FROM_ANTENNA))
        }
        mounts |= {camera.frame_id: camera.base_from_optical for camera in self.cameras}
        weather = self.scenario.degradation, np.random.default_rng([self.scenario.seed, 2])
        yield Record(START_NS, "/tf_static", messages.transforms(START_NS, messages.BASE, mounts))
        odom = Pose2()
        for tick, (stamp_ns, pose) in enumerate(zip(self.stamps_ns, self.poses[:-1], strict=False)):
            step = pose.inverse() @ self.poses[tick + 1]
            rate_rad_s = step.yaw_rad / _TICK_S
            gyro = rng.normal((0, 0, rate_rad_s + gyro_bias), 3e-3)
            tilt = Rotation.from_rotvec(rng.normal(0, 2e-3, 3))
            twist = rng.normal(
                (scale * step.x_m / _TICK_S, 0, rate_rad_s + wheel_bias), (0.05, 0, 0.01)
            )
            yield Record(stamp_ns, "/imu", messages.imu(stamp_ns, messages.BASE, tilt, gyro))
            yield Record(stamp_ns, "/odom", messages.odometry(stamp_ns, odom, *twist))
            yield Record(stamp_ns, "/tf", messages.odom_transform(stamp_ns, odom))
            odom = odom @ Pose2.of(twist * _TICK_S)
            if tick % _TICKS_PER_FIX == 0:
                gnss_drift_m = 0.95 * gnss_drift_m + rng.normal(0, 0.1 * error_m, 2)
                antenna_m = (pose @ _BASE_FROM_ANTENNA).xy + gnss_offset_m + gnss_drift_m
                position = (*self.frame.to_lat_lon(*antenna_m), 0.0)
                yield Record(
                    stamp_ns, "/fix", messages.fix(stamp_ns, "gnss", position, error_m / 2)
                )
            if tick % _TICKS_PER_SCAN == 0:
                yield Record(
                    stamp_ns, "/points", messages.cloud(stamp_ns, "lidar", self._scan(tick, rng))
                )
                for camera in self.cameras:
                    seen = stamp_ns, pose, self._from_the_road
                    yield from camera.records(*seen, *weather, with_depth=camera is self.cameras[0])
                if progress:
                    progress(tick + _TICKS_PER_SCAN, len(self.poses) - 1)

    def _scan(self, tick: int, rng: np.random.Generator) -> Array:
        lidar = self.scenario.lidar
        here, next_ = (pose @ _BASE_FROM_LIDAR for pose in self.poses[tick : tick + 2])
        twist = np.divide(here.inverse() @ next_, _TICK_S).tolist()
        points_m = self.world.scan(lidar, here, rng, twist)
        seconds = lidar.seconds_at(np.arctan2(points_m[:, 1], points_m[:, 0]))
        return np.c_[points_m, seconds] if lidar.sweep_s else points_m

    def write_reference(self, path: Path) -> None:
        poses = zip(self.stamps_ns, map(self.frame.to_geo, self.poses), strict=True)
        rows = [POSE_COLUMNS, *(pose_cells(stamp_ns, pose) for stamp_ns, pose in poses)]
        path.write_text("".join(",".join(row) + "\n" for row in rows))


def _surroundings(pack: MapPack, frame: LocalFrame, poses: Array | None) -> MapPatch:
    """Of these poses, or else of the map's middle."""
    centre_m, half_m = np.zeros(2), min(max(pack.info.bounds.size_m) / 2, _WORLD_M)
    if poses is not None:
        low_m, high_m = poses[:, :2].min(0), poses[:, :2].max(0)
        for corner_m in (low_m, high_m):
            lat, lon = frame.to_lat_lon(*corner_m)
            require_coverage([pack], lat, lon, _SEEN_M)
        centre_m, half_m = (low_m + high_m) / 2, max(high_m - low_m) / 2 + _SEEN_M
    patch = cut_patch([pack], frame, (centre_m[0], centre_m[1]), half_m)
    if not len(patch.roads):
        where = "its middle" if poses is None else "the route"
        raise MapError(f"{pack.info.source} has no road near {where}; give another map or route")
    return patch


def _open_roads(pack: MapPack, patch: MapPatch) -> Array:
    """Those from which nothing is seen that the map has and the patch lacks."""
    inner = (np.abs(patch.roads) < patch.half_size_m - _SEEN_M).all((1, 2))
    is_cut = max(pack.info.bounds.size_m) / 2 > patch.half_size_m
    return np.asarray(patch.roads[inner] if is_cut and inner.any() else patch.roads)
