"""Simulated drives through the whole core."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SECOND, SHORT_DRIVE, errors_m, localize, readings, tracking

from xview_localizer.config import Config
from xview_localizer.errors import MapError, SensorError
from xview_localizer.geometry.pose import Pose2
from xview_localizer.localizer import Localizer
from xview_localizer.maps.build import open_map
from xview_localizer.sensors.readings import (
    Cloud,
    Fix,
    Imu,
    InitialPose,
    Link,
    Odometry,
    Transforms,
)
from xview_localizer.sim.drive import START_NS, Drive
from xview_localizer.sim.town import write_town
from xview_localizer.sim.world import Lidar


@pytest.fixture(scope="module")
def stream(records):
    return readings(records)


def without(stream, *kinds, after_s=-1):
    cut_ns = START_NS + after_s * SECOND
    return [each for each in stream if not (isinstance(each, kinds) and each.stamp_ns > cut_ns)]


def test_drive_is_tracked_and_odom_is_corrected(town, drive, stream):
    localizer, estimates = localize(town, stream)
    held = tracking(estimates)
    assert not localizer.health.refused
    assert len(held) > 0.75 * len(estimates)
    assert errors_m(drive, held).max() < 0.5
    odom_from_base = localizer.vehicle.odom_from_base(localizer.vehicle.odometry)
    assert (localizer.map_from_odom() @ odom_from_base).near(drive.poses[-2], 0.5, 0.01)


def test_walking_robot_with_a_low_sparse_lidar_is_tracked(town):
    lidar = Lidar(beams=16, lowest_deg=-15, highest_deg=15, height_m=0.6)
    drive = Drive(town, replace(SHORT_DRIVE, seed=2, duration_s=30, speed_m_s=1.2, lidar=lidar))
    held = tracking(localize(town, readings(drive.records()))[1])
    assert len(held) > 60
    assert errors_m(drive, held).max() < 0.6


def test_another_towns_map_is_never_tracked(tmp_path, stream):
    write_town(tmp_path / "other.osm", seed=7)
    estimates = localize(open_map(tmp_path / "other.osm"), stream)[1]
    assert {estimate.state for estimate in estimates} == {"searching"}


def test_click_on_another_clock_starts_a_drive_without_gnss_or_imu(town, drive, stream):
    click = InitialPose(17, "map", drive.poses[0] @ Pose2(3, -2, 0.2), np.eye(3) * 0.25)
    estimates = localize(town, [click, *without(stream, Fix, Imu)])[1]
    assert errors_m(drive, tracking(estimates)).max() < 0.5
    assert estimates[-1].state == "tracking"


def test_tracking_ends_when_the_odometry_does(town, drive, stream):
    localizer, estimates = localize(town, without(stream, Odometry, Cloud, after_s=4))
    assert tracking(estimates)[-1].stamp_ns <= START_NS + 5 * SECOND
    assert errors_m(drive, estimates[-1:]) < 5 * np.sqrt(estimates[-1].covariance[0, 0])
    assert "silent for 8 s" in localizer.health.problems(localizer.now_ns, True)["odom"]


def test_looping_bag_is_localized_again(town, drive, stream):
    estimates = localize(town, stream * 2)[1]
    second = estimates[len(estimates) // 2 :]
    assert second[0].state == "searching"
    assert second[-1].map_from_base.near(estimates[len(second) - 1].map_from_base, 0.01, 0.001)


def test_antenna_lever_arm_turns_with_the_vehicle(town, drive):
    localizer, pose = Localizer(Config(), [town]), Pose2(5, 5, 0)
    localizer.add(Transforms((Link("base_link", "gnss", (1.5, 0, 1), (0, 0, 0, 1)),)))
    localizer.add(InitialPose(START_NS, "map", pose, np.eye(3) * 0.01))
    for tick in range(300):
        stamp_ns, pose = START_NS + tick * SECOND // 10, pose._replace(yaw_rad=0.05 * tick)
        localizer.add(
            Odometry(stamp_ns, "base_link", "odom", (0, 0, 0), (0, 0, 0, 1), (0, 0, 0), (0, 0, 0.5))
        )
        localizer.add(
            Fix(stamp_ns, "gnss", *drive.frame.to_lat_lon(*pose.apply(np.array([1.5, 0]))), 0, 0.02)
        )
    assert localizer.estimate(stamp_ns).map_from_base.near(pose, 0.05, 0.02)


def test_fix_on_another_clock_or_continent_is_refused_and_moves_nothing(town, stream):
    localizer, _ = localize(town, without(stream, Cloud))
    now_ns, fix = localizer.now_ns, next(each for each in stream if isinstance(each, Fix))
    before = localizer.estimate(now_ns).map_from_base
    with pytest.raises(SensorError, match=r"\+18.0 s from the odometry's"):
        localizer.add(replace(fix, stamp_ns=now_ns + 18 * SECOND))
    with pytest.raises(MapError, match=r"outside the map demo_town\.osm"):
        localizer.add(replace(fix, stamp_ns=now_ns, lat=10.0))
    assert localizer.estimate(localizer.now_ns).map_from_base == before


def test_patch_ahead_is_loaded_before_it_is_needed(town, stream):
    localizer, asked, used = Localizer(Config(), [town]), set(), []
    for reading in stream:
        if matched := localizer.process(reading):
            used.append((matched.patch, matched.patch in asked))
            asked = {future.result() for future in localizer.atlas._patches.values()}
    assert len({patch for patch, _ in used}) > 1
    assert all(ready for _, ready in used[10:])
