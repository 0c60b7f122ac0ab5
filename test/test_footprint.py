import math
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from scipy.spatial.transform import Rotation

from xview_localizer.config import Config
from xview_localizer.geometry.pose import Pose2, difference
from xview_localizer.maps.patch import MapPatch, cut_patch
from xview_localizer.match import SearchRegion
from xview_localizer.matchers.footprint import FootprintMatcher
from xview_localizer.sensors.frame import level_cloud
from xview_localizer.sensors.readings import Cloud
from xview_localizer.sim.world import Lidar, World

MATCHER = FootprintMatcher(Config())
NO_LINES = np.empty((0, 2, 2))


@pytest.fixture(scope="module")
def patch(town, drive):
    return cut_patch([town], drive.frame, (0.0, 0.0), 400.0)


def frame_of(points_m, height_m=0.0):
    mount = np.eye(4)
    mount[2, 3] = height_m
    return level_cloud(Cloud(0, "lidar", np.float32(points_m).reshape(-1, 3)), mount)


def seen_from(world, pose, lidar=None):
    lidar = lidar or Lidar()
    return frame_of(world.scan(lidar, pose, np.random.default_rng(0)), lidar.height_m)


def exact(rings):
    """A patch, and the world that it maps without error."""
    patch = MapPatch((0.0, 0.0), 200.0, rings, np.array([[[-200.0, 0], [200, 0]]]), NO_LINES)
    count = len(patch.outlines)
    return patch, World(patch.outlines, np.zeros(count), np.full(count, 9.0), np.zeros(count))


def block(west, south, east, north):
    return np.array(
        [[west, south], [east, south], [east, north], [west, north], [west, south]], float
    )


@pytest.mark.parametrize(
    "lidar",
    [
        Lidar(),
        Lidar(beams=16, lowest_deg=-15, highest_deg=15, height_m=0.5),
        Lidar(beams=64, lowest_deg=-25, highest_deg=2, columns=1800),
        Lidar(beams=128, lowest_deg=-45, highest_deg=45, height_m=3.2),
        Lidar(beams=64, lowest_deg=-12, highest_deg=12, field_deg=120),
    ],
    ids=["32 beams", "16 beams, low", "64 beams, looking down", "128 beams, high", "forward only"],
)
def test_any_lidar_finds_its_pose_with_no_heading(drive, patch, lidar):
    errors_m = []
    for pose in drive.poses[::100]:
        region = SearchRegion(Pose2(pose.x_m + 17, pose.y_m - 21, 0), 40, math.pi)
        match = MATCHER.match(seen_from(drive.world, pose, lidar), patch, region)
        errors_m.append(match.best_guess.distance_m(pose))
        assert match.best_guess.near(pose, 1.0, 0.03) or not match.accepted
    assert np.median(errors_m) < 0.4


def test_ground_is_found_on_a_hill_below_any_base_height(drive, patch):
    pose = drive.poses[300]
    points_m = drive.world.scan(Lidar(), pose, np.random.default_rng(0))
    points_m[:, 2] += points_m[:, :2] @ (0.1, -0.05)
    match = MATCHER.match(frame_of(points_m), patch, SearchRegion(pose @ Pose2(9, 9, 0), 29, 0.2))
    assert match.accepted
    assert match.best_guess.near(pose, 0.4, 0.01)


@pytest.mark.parametrize("yaw_deg", range(11, 360, 45))
def test_pose_is_refined_off_the_grid_at_every_heading(yaw_deg):
    patch, world = exact([block(-30, 8, -12, 20), block(-5, 11, 9, 22), block(4, -25, 27, -9)])
    pose = Pose2(1.37, -0.58, math.radians(yaw_deg))
    match = MATCHER.match(seen_from(world, pose), patch, SearchRegion(Pose2(-9, 6, 0), 25, math.pi))
    assert match.accepted
    assert np.abs(difference(match.best_guess, pose)) == pytest.approx([0, 0, 0], abs=0.03)
    pairs = match.correspondences
    assert pairs.inlier.mean() > 0.9
    assert pose.apply(pairs.base_m[pairs.inlier]) == pytest.approx(
        pairs.map_m[pairs.inlier], abs=0.3
    )


def test_corridor_is_declined_with_a_covariance_long_along_it():
    patch, world = exact([block(-190, 7, 190, 20), block(-190, -20, 190, -10)])
    match = MATCHER.match(seen_from(world, Pose2()), patch, SearchRegion(Pose2(5, 3, 0), 20, 0.2))
    along_m, across_m, _ = np.sqrt(match.modes[0].covariance.diagonal())
    assert "one direction only" in match.declined
    assert abs(match.best_guess.y_m) < 0.1
    assert along_m > 3 > 0.5 > across_m


def test_identical_terraces_are_declined():
    patch, world = exact([block(x, 8, x + 10, 18) for x in range(-192, 192, 16)])
    match = MATCHER.match(seen_from(world, Pose2()), patch, SearchRegion(Pose2(), 29, 0.2))
    assert match.declined == "another place fits nearly as well"


def test_buildings_that_the_scan_sees_through_count_against_a_pose():
    patch, _ = exact([block(-30, 8, -12, 20), block(4, -25, 27, -9)])
    _, open_field = exact([block(500, 500, 510, 510)])
    match = MATCHER.match(
        seen_from(open_field, Pose2()), patch, SearchRegion(Pose2(), 0, 0, (Pose2(),))
    )
    assert match.declined == "the scan shows no walls"
    assert match.modes[0].evidence < -1


@pytest.mark.parametrize(
    "points_m", [[], [[math.nan] * 3] * 5, [[5, 0, 0]], [[1e30, 1, 1], [3, 4, 1e15]]]
)
def test_useless_scan_is_declined_with_the_prior_as_its_guess(patch, points_m):
    match = MATCHER.match(frame_of(points_m), patch, SearchRegion(Pose2(3, 4, 1), 20, 0.2))
    assert (match.declined, match.best_guess) == ("the scan shows no walls", (3, 4, 1))


def test_map_without_buildings_is_declined(drive):
    empty = MapPatch((0.0, 0.0), 200.0, [], NO_LINES, NO_LINES)
    region = SearchRegion(Pose2(), 20, 0.2, (Pose2(),))
    match = MATCHER.match(seen_from(drive.world, drive.poses[0]), empty, region)
    assert match.declined == "the map has no buildings here"


def test_warming_up_compiles_all_that_a_real_frame_needs(drive, patch):
    """One signature for each loop that Python calls, so none is compiled on the road."""
    MATCHER.warm_up()
    tilted = np.eye(4)
    tilted[:3, :3] = Rotation.from_euler("x", 0.01).as_matrix()
    points_m = np.float32(drive.world.scan(Lidar(), drive.poses[0], np.random.default_rng(0)))
    for cloud in (points_m, np.r_[points_m, np.zeros((1, 3), np.float32)]):
        MATCHER.match(
            level_cloud(Cloud(0, "", cloud), tilted), patch, SearchRegion(drive.poses[0], 9, 0.1)
        )
    modules = [module for name, module in sys.modules.items() if "matchers.footprint." in name]
    loops = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Dispatcher)
    }
    used = {"_lowest", "_pool", "find_lines", "_sample", "_buckets", "refine", "_seen_through_m"}
    assert {
        loop.__name__: len(loop.signatures) for loop in loops if loop.__name__ in used
    } == dict.fromkeys(used, 1)
