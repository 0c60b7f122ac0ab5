"""Small folders in the data sets' layouts, with marks painted where their protocols put things."""

import json
import math
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import read_rows
from rules import small_bundle

from xview_localizer.errors import XviewError
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.maps.imagery import cut_tile
from xview_localizer.match import Match, Mode, SearchRegion
from xview_localizer.runtime.bundle import load_bundle
from xview_localizer.sensors.frame import Frame
from xview_localizer.training.evaluation import figures, trial
from xview_localizer.training.sources import Labelled, kitti, vigor
from xview_localizer.training.sources.photo import Photo

RED, GREEN = (255, 0, 0), (0, 255, 0)
DAY = "2011_09_26"
DRIVES = [f"{DAY}_drive_000{k}_sync" for k in (1, 1, 2)]
NAMES = [f"{DAY}/{drive}/{k:010}" for k, drive in enumerate(DRIVES)]
HEADINGS_DEG = 0, 70, -140
SHIFTS = (0.5, -0.25, 0.8), (-0.9, 0.6, -0.4), (0.1, 1, 0)
PITCH_RAD = 0.05
PROJECTION = np.array([[360.0, 0, 305, 22], [0, 360, 86, 0], [0, 0, 1, 0]])
CAMERA_FROM_LIDAR = np.array([[0.0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]])
CITIES = {"NewYork": 0.113248, "Seattle": 0.100817, "SanFrancisco": 0.118141, "Chicago": 0.111262}
OFFSETS_PX = (120.5, -60.5), (-30.5, 150.5)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        file.write_text(content)
    elif file.suffix == ".bin":
        content.astype("<f4").tofile(file)
    else:
        cv2.imwrite(str(file), content[..., ::-1] if content.ndim == 3 else content)


def picture(width, height, marks=()):
    coarse = np.random.default_rng(0).integers(70, 180, (height // 16, width // 16, 3), np.uint8)
    image = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_NEAREST)
    rows, columns = np.ogrid[:height, :width]
    for colour, (column, row) in marks:
        image[np.hypot(columns - column, rows - row) < 6] = colour
    return image


def found(image, colour):
    """A mark's column and row."""
    return np.argwhere(np.abs(image.astype(int) - colour).max(2) < 60).mean(0)[::-1]


def calibration(**values):
    lines = (f"{key}: {' '.join(map(str, np.ravel(value)))}" for key, value in values.items())
    return "\n".join(["calib_time: 25-May-2012 16:47:16", *lines])


@pytest.fixture(scope="module")
def kitti_root(tmp_path_factory):
    """Red is the camera, and green 20 m ahead of it."""
    root = tmp_path_factory.mktemp("kitti")
    for name, values in {
        "imu_to_velo": {"R": np.eye(3), "T": (-0.81, 0.32, -0.8)},
        "velo_to_cam": {"R": CAMERA_FROM_LIDAR[:, :3], "T": CAMERA_FROM_LIDAR[:, 3]},
        "cam_to_cam": {"R_rect_00": np.eye(3), "S_rect_02": (620, 188), "P_rect_02": PROJECTION},
    }.items():
        write(root / "raw_data" / DAY / f"calib_{name}.txt", calibration(**values))
    scan = np.random.default_rng(0).uniform((5, -15, -1.7, 0), (35, 15, 1, 1), (4000, 4))
    for name, heading_rad in zip(NAMES, np.radians(HEADINGS_DEG), strict=True):
        drive, number = (root / "raw_data" / name).parent, name[-10:]
        write(drive / f"oxts/data/{number}.txt", f"49.01 8.43 110 0 {PITCH_RAD} {heading_rad} 0 0")
        write(drive / f"image_02/data/{number}.png", picture(620, 188))
        write(drive / f"image_02/depth/{number}.png", np.full((47, 155), 3200, np.uint16))
        write(drive / f"velodyne_points/data/{number}.bin", scan)
        places = np.exp(1j * heading_rad) * (np.array([0, 20]) + 1.08 - 0.26j) / 0.195829
        marks = zip((RED, GREEN), np.c_[places.real, -places.imag] + 399.5, strict=True)
        write(root / f"satmap/{name}.png", picture(800, 800, marks))
    lines = (f"{name}.png {a} {b} {c}\n" for name, (a, b, c) in zip(NAMES, SHIFTS, strict=True))
    write(root / "test2_files.txt", "".join(lines))
    write(root / "train_files.txt", "".join(f"{name}.png\n" for name in NAMES))
    return root


@pytest.fixture(scope="module")
def vigor_root(tmp_path_factory):
    """Red is the camera in a tile, and north in a panorama, where the depth is 7 m."""
    root = tmp_path_factory.mktemp("vigor")
    depth = np.full((90, 180), 20_000, np.uint16)
    depth[:, 88:92] = 7000
    for city in CITIES:
        lines = []
        for k, (rows, columns) in enumerate(OFFSETS_PX):
            stem, tile = f"-a_{k},40.7,-74.0,", f"satellite_40.7{k}_-74.0.png"
            mark = RED, (319.5 - columns, 319.5 + rows)
            write(root / city / "satellite" / tile, picture(640, 640, [mark]))
            write(root / city / f"panorama/{stem}.jpg", picture(360, 180, [(RED, (179.5, 89.5))]))
            write(root / city / f"depth/{stem}.png", depth)
            lines.append(f"{stem}.jpg {tile} {rows} {columns}{' other.png 300 -200' * 3}\n")
        write(root / "splits_new" / city / "same_area_balanced_train.txt", lines[0])
        write(root / "splits_new" / city / "same_area_balanced_test.txt", lines[1])
        write(root / "splits_new" / city / "pano_label_balanced.txt", "".join(lines))
    return root


class StandIn:
    """A matcher that gives whatever pose `locate` does."""

    reach_m = 50.0

    def __init__(self, locate, declined=""):
        self.locate, self.declined = locate, declined

    def match(self, frame, patch, region):
        pose = self.locate(frame, patch, region)
        modes = (Mode(pose, np.eye(3), 1.0),) if pose else ()
        return Match(frame.stamp_ns, region, modes, declined=self.declined)


def by_two_marks(frame, patch, region):
    tile = cut_tile(patch.maps, patch.frame, region.centre, 500, 0.2)
    camera_m, ahead_m = (tile.points_m(found(tile.image, colour)) for colour in (RED, GREEN))
    return Pose2(*camera_m, math.atan2(*(ahead_m - camera_m)[::-1]))


def by_mark_and_north(frame, patch, region):
    tile, view = cut_tile(patch.maps, patch.frame, region.centre, 300, 0.23), frame.views[0]
    rows, columns = np.nonzero(np.abs(view.image.astype(int) - RED).max(2) < 60)
    north = view.level_from_optical[:2, :3] @ view.camera.rays(np.c_[columns, rows]).mean(0)
    return Pose2(*tile.points_m(found(tile.image, RED)), math.pi / 2 - math.atan2(*north[::-1]))


@pytest.mark.parametrize("metres_per_pixel", [0.2, 0.61])
def test_photo_is_cut_without_bias_and_is_black_outside(metres_per_pixel):
    (rows, columns), origin = np.mgrid[:200, :256], LocalFrame(49, 8)
    photo = Photo("ramps", np.dstack([columns, rows, rows]).astype(np.uint8), origin, 0.2)
    tile = cut_tile([photo], origin, Pose2(3, -2, 0.7), 30, metres_per_pixel)
    assert tile.image.mean((0, 1))[:2] == pytest.approx((127.5 + 15, 99.5 + 10), abs=0.1)
    edge = cut_tile([photo], origin, Pose2(25.6, 0), 30, metres_per_pixel).image
    assert edge[:, :14].all()
    assert not edge[:, 16:].any()


@pytest.mark.parametrize("range_deg", [10, 180])
def test_kitti_truth_and_prior_are_where_the_protocol_has_them(kitti_root, range_deg):
    frames = kitti.read(kitti_root, "test2", [], ["image"], yaw_range_deg=range_deg)
    for labelled, (a, b, c) in zip(frames, SHIFTS, strict=True):
        result = trial(StandIn(by_two_marks), labelled)
        assert result.estimate.position_m < 0.12  # about half a pixel
        assert abs(result.estimate.yaw_deg) < 0.3
        assert result.prior == pytest.approx((-20 * b, -20 * a, -c * range_deg))
        assert labelled.truth.near(labelled.region.centre, labelled.region.radius_m, math.pi)
        assert labelled.region.yaw_range_rad == math.radians(range_deg)


def test_kitti_scan_is_levelled_and_falls_where_the_calibration_projects_it(kitti_root):
    frame = kitti.read(kitti_root, "test2", [], ["image", "points", "depth"])[0].frame
    scan = np.fromfile(next(kitti_root.rglob("*0.bin")), "<f4").reshape(-1, 4)[:, :3]
    in_camera = scan @ CAMERA_FROM_LIDAR[:, :3].T + CAMERA_FROM_LIDAR[:, 3]
    expected, (view,) = in_camera @ PROJECTION[:, :3].T + PROJECTION[:, 3], frame.views
    optical = (frame.points_m - view.level_from_optical[:3, 3]) @ view.level_from_optical[:3, :3]
    assert view.camera.project(optical) == pytest.approx(
        expected[:, :2] / expected[:, 2:], abs=0.01
    )
    assert view.pose == pytest.approx((0, 0, 0))
    assert view.level_from_optical[2, 2] == pytest.approx(-math.sin(PITCH_RAD))  # nose down
    assert (view.depth == 12.5).all()


@pytest.mark.parametrize("known", [True, False])
def test_vigor_truth_is_where_the_labels_have_it(vigor_root, known):
    frames = vigor.read(vigor_root, "test", [], ["depth"], known_heading=known)
    for labelled, scale in zip(frames, CITIES.values(), strict=True):
        result, (view,) = trial(StandIn(by_mark_and_north), labelled), labelled.frame.views
        assert result.estimate.position_m < 0.12  # about half a pixel
        assert abs(result.estimate.yaw_deg) < 0.4
        assert result.prior.position_m == pytest.approx(math.hypot(*OFFSETS_PX[1]) * scale)
        assert (result.prior.yaw_deg == 0) == known
        assert labelled.region.yaw_range_rad == (0 if known else math.pi)
        assert view.depth[45, view.image[90, :, 0].argmax() // 2 + np.r_[-3:4]].min() == 7


def test_vigor_headings_depend_on_the_seed_and_not_on_the_subset(vigor_root):
    def headings(**options):
        frames = vigor.read(vigor_root, "test", [], [], known_heading=False, **options)
        return [each.truth.yaw_rad for each in frames]

    assert len({*headings(), *headings(seed=1)}) == 8
    assert headings(limit=2) == headings()[::2]


def test_training_frames_are_grouped_into_places(kitti_root, vigor_root):
    roots = kitti_root, vigor_root
    assert [each.holds(root) for each in (kitti, vigor) for root in roots] == [1, 0, 0, 1]
    drives = pickle.loads(pickle.dumps(kitti.training_places(kitti_root, [], ["image"])))
    assert {name: len(frames) for name, frames in drives.items()} == {DRIVES[0]: 2, DRIVES[2]: 1}
    assert drives[DRIVES[2]][0].region is None
    assert len(vigor.training_places(vigor_root, [], [])) == 4
    blocks = vigor.training_places(vigor_root, [], [], cross_area=True)  # tiles are 1.1 km apart
    assert list(blocks) == ["NewYork_0_0", "NewYork_0_4", "Seattle_0_0", "Seattle_0_4"]
    assert blocks["Seattle_0_4"][0].region.centre.xy.tolist() == [0, 0]


def test_errors_are_along_the_true_heading_and_no_frame_is_dropped():
    truth = Pose2(5, 5, math.radians(90))
    region = SearchRegion(Pose2(1, 5, math.radians(96)), 10, 0.2)
    labelled = Labelled(Frame(0), [], LocalFrame(49, 8), truth, region)
    matchers = [
        StandIn(lambda *_: Pose2(5, 7, math.radians(88))),
        StandIn(lambda *_: truth, declined="unsure"),
        StandIn(lambda *_: None),
        StandIn(lambda *_: Pose2(math.nan, 0, 0)),
    ]
    trials = [trial(matcher, labelled) for matcher in matchers]
    assert trials[0].estimate == pytest.approx((0, 2, -2))
    prior, ours = figures(trials, "ours").values()
    assert (prior["lateral_mean_m"], prior["yaw_median_deg"]) == pytest.approx((4, 6))
    assert (ours["frames"], ours["accepted"], ours["failed"]) == (4, 0.25, 0.5)
    assert (ours["position_mean_m"], ours["position_median_m"]) == pytest.approx((2.5, 3))
    assert [ours[f"position_recall_{n}m"] for n in (1, 3, 5)] == [0.25, 0.5, 1]
    assert (ours["lateral_recall_1m"], ours["longitudinal_recall_1m"]) == (0.5, 0.75)


def test_lists_as_windows_saves_them(kitti_root, tmp_path):
    root = shutil.copytree(kitti_root, tmp_path / "kitti")
    text = (root / "test2_files.txt").read_text().replace("/", "\\").replace(" ", "\t")
    (root / "test2_files.txt").write_bytes(text.replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    entries = kitti.read(root, "test2", [], ["image"]).entries
    assert [(each.name, each.shifts) for each in entries] == list(zip(NAMES, SHIFTS, strict=True))


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("test2_files.txt", None, "cannot read .*test2_files.txt"),
        ("test2_files.txt", "\n", "lists no frames"),
        ("test2_files.txt", f"\n{NAMES[0]}.png\n", "line 2.*three numbers"),
        ("test2_files.txt", f"{NAMES[0]}.png 12.5 3 nan", "line 1.*from -1 to 1"),
        ("satmap/**/*.png", None, "satmap.*0.png is missing, and so are 2 more"),
        ("satmap/**/*2.png", "", "2.png is not a whole picture"),
        ("**/calib_velo_to_cam.txt", None, "cannot read .*calib_velo_to_cam.txt"),
        ("**/calib_cam_to_cam.txt", "", "calib.*malformed.*R_rect_00"),
        ("**/oxts/data/*1.txt", "49 8", "1.txt is malformed"),
        ("**/image_02/data/*1.png", picture(64, 32), "pictures of 620 x 188"),
        ("**/depth/*1.png", picture(64, 32), "16-bit"),
        ("**/*1.bin", np.zeros(5), "1.bin is malformed"),
    ],
)
def test_faulty_kitti_files_are_named(kitti_root, tmp_path, pattern, content, message):
    root = shutil.copytree(kitti_root, tmp_path / "kitti")
    for file in root.glob(pattern):
        file.unlink() if content is None else write(file, content)
    with pytest.raises(XviewError, match=message):
        list(kitti.read(root, "test2", [], ["image", "points", "depth"]))


def test_what_a_method_lacks_is_said_before_any_frame_is_loaded(vigor_root, town, tmp_path):
    root = shutil.copytree(vigor_root, tmp_path / "vigor", ignore=shutil.ignore_patterns("depth"))
    assert vigor.read(root, "test", [], ["image"])[0].frame.views[0].depth is None
    for maps, sensors, layers, message in [
        ([], ["depth"], [], r"NewYork/depth/-a_1,40.7,-74.0,.png is missing"),
        ([], ["points"], [], "no LiDAR"),
        ([], [], ["osm"], "needs an OpenStreetMap file"),
        ([town], [], ["osm"], "outside the map"),
    ]:
        with pytest.raises(XviewError, match=message):
            vigor.read(root, "test", maps, sensors, layers=layers)


def test_kitti_command_counts_a_frame_without_a_scan(kitti_root, command, tmp_path, capsys):
    root, out = shutil.copytree(kitti_root, tmp_path / "kitti"), tmp_path / "out"
    next(root.rglob("*1.bin")).unlink()
    model = "--method", "loc2", "--model", small_bundle("loc2", tmp_path / "model")
    options = "--split", "test2", *model, "--backend", "torch", "--out", out
    assert not command("benchmark", "kitti", root, *options)
    rows, summary = read_rows(out / "frames.csv"), json.loads((out / "summary.json").read_text())
    assert [(row["frame"], row["failed"]) for row in rows] == list(zip(NAMES, "010", strict=True))
    assert float(rows[1]["longitudinal_m"]) == -20 * SHIFTS[1][0]
    prior_m = np.mean([20 * math.hypot(a, b) for a, b, _ in SHIFTS])
    assert summary["figures"]["prior"]["position_mean_m"] == pytest.approx(prior_m)
    assert summary["figures"]["loc2"]["failed"] == 1 / 3
    assert ["prior", f"{prior_m:.2f}"] in [
        s.split()[:2] for s in capsys.readouterr().out.split("\n")
    ]
    assert len(kitti.read(root, "train", [], ["points"])) == 2


def test_vigor_command_is_repeatable(vigor_root, command, tmp_path):
    sizes = {"image_px": (280, 140), "aerial_m": 71.0, "known_heading": False}
    model = small_bundle("loc2", tmp_path / "model", camera="panorama", **sizes)
    options = "--area", "cross", "--orientation", "unknown", "--limit", 2, "--backend", "torch"
    for out in "ab":
        method = "--method", "loc2", "--model", model, "--out", tmp_path / out
        assert not command("benchmark", "vigor", vigor_root, *options, *method)
    rows = read_rows(tmp_path / "a/frames.csv")
    assert [row["frame"].partition("/")[0] for row in rows] == ["SanFrancisco", "Chicago"]
    assert all(row["failed"] == "0" and float(row["prior_yaw_deg"]) for row in rows)
    assert rows == read_rows(tmp_path / "b/frames.csv")


@pytest.mark.real_data
def test_real_kitti_scans_line_up_with_the_real_map(shared, karlsruhe, command, tmp_path):
    (tmp_path / "raw_data").symlink_to(shared / "data/samples/kitti_raw")
    lines = (f"{DAY}/{DAY}_drive_0009_sync/{k:010}.png 0.5 -0.4 0.7\n" for k in (0, 2))
    write(tmp_path / "test1_files.txt", "".join(lines))
    options = "--split", "test1", "--map", karlsruhe, "--out", tmp_path / "out"
    assert not command("benchmark", "kitti", tmp_path, *options)
    row = json.loads((tmp_path / "out/summary.json").read_text())["figures"]["footprint"]
    # Along this straight road, the map fixes nothing.
    assert (row["lateral_recall_3m"], row["yaw_recall_1deg"]) == (1, 1)


@pytest.mark.parametrize("data", ["kitti", "vigor"])
def test_a_paper_sized_model_is_trained_on_the_training_list(data, request, command, tmp_path):
    root = request.getfixturevalue(f"{data}_root")
    panorama = {"camera": "panorama", "image_px": (280, 140)}
    model = small_bundle("loc2", tmp_path / "model", **(panorama if data == "vigor" else {}))
    options = "--method", "loc2", "--model", model, "--steps", 1
    assert not command("train", root, *options, "--out", tmp_path / "run")
    before, after = (load_bundle(each, "loc2") for each in (Path(model), tmp_path / "run/model"))
    assert after.description.origin.endswith(f"1 steps on {data.upper()}")
    changed = {name for name, each in before.tensors.items() if (each != after.tensors[name]).any()}
    assert {name.partition(".")[0] for name in changed} == {"heads"}
