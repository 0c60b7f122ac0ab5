"""One run of each recorded drive. benchmarks/drives.py makes all of them."""

import json

import numpy as np
import pytest
from helpers import make_bag, read_rows, score, xview

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize(
    ("name", "gnss", "seed", "measure", "one_frame_m", "tracking_m", "claimed"),
    [
        ("main_road", "berlin", 1, "mean_m", 0.6, 0.6, 0.7),
        ("suburb", "hongkong", 2, "mean_m", 2.0, 0.8, 0.8),
        ("long_00", "berlin", 0, "mean_m", 2.0, 0.7, 0.97),
        ("business_park", "berlin", 2, "mean_m", 1.7, 1.7, 0.5),
        ("city_square", "hongkong", 1, "spread_m", 0.6, 0.5, 0.7),
    ],
)
def test_drive_is_localized(
    shared, karlsruhe, tmp_path, name, gnss, seed, measure, one_frame_m, tracking_m, claimed
):
    make_bag(shared, name, gnss, seed, tmp_path)
    inputs, reference = (tmp_path / "bag", "--map", karlsruhe), tmp_path / "reference.csv"
    xview("match", *inputs, "--priors", tmp_path / "priors.csv", "--out", tmp_path / "matches.csv")
    xview("replay", *inputs, "--reference", reference, "--out", tmp_path)
    single, track = (
        score(shared, tmp_path / file, reference) for file in ("matches.csv", "trajectory.csv")
    )
    assert single["all_mean_m" if measure == "mean_m" else measure] <= one_frame_m
    assert track[measure] <= tracking_m
    assert track["claimed"] >= claimed
    assert track["misleading_rows"] == single["misleading_rows"] == 0
    ours = json.loads((tmp_path / "summary.json").read_text())["error"]
    assert ours["mean_m"] == pytest.approx(track["mean_m"], abs=0.005)


def test_road_that_the_map_gets_wrong_is_never_claimed(shared, karlsruhe, tmp_path):
    make_bag(shared, "changed_road", "berlin", 0, tmp_path)
    xview("replay", tmp_path / "bag", "--map", karlsruhe, "--out", tmp_path)
    figures = score(shared, tmp_path / "trajectory.csv", tmp_path / "reference.csv")
    assert figures["claimed"] == figures["overconfident"] == 0


def test_every_match_on_the_motorway_is_declined(shared, karlsruhe, tmp_path):
    make_bag(shared, "motorway", "berlin", 0, tmp_path)
    out = tmp_path / "matches.csv"
    xview(
        "match",
        tmp_path / "bag",
        "--map",
        karlsruhe,
        "--priors",
        tmp_path / "priors.csv",
        "--out",
        out,
    )
    assert [row["accepted"] for row in read_rows(out)] == ["0"] * 5


def test_kitti_raw_folder_is_replayed_and_matched(shared, karlsruhe, tmp_path):
    folder = next(shared.glob("data/samples/kitti_raw/*/*_sync"))
    lat, lon, _, _, _, yaw_rad = np.loadtxt(folder / "oxts/data/0000000001.txt")[:6]
    xview("replay", folder, "--map", karlsruhe, "--out", tmp_path)
    row = read_rows(tmp_path / "trajectory.csv")[3]
    assert (float(row["lat"]), float(row["lon"])) == pytest.approx((lat, lon), abs=2e-5)

    stamp = (folder / "velodyne_points/timestamps.txt").read_text().splitlines()[1]
    prior = f"{np.datetime64(stamp, 'ns').astype(int)},{lat + 1e-4},{lon},0,20,180"
    (tmp_path / "priors.csv").write_text(
        f"stamp_ns,lat,lon,yaw_deg,radius_m,yaw_range_deg\n{prior}"
    )
    xview(
        "match",
        folder,
        "--map",
        karlsruhe,
        "--priors",
        tmp_path / "priors.csv",
        "--out",
        tmp_path / "m.csv",
    )
    assert float(read_rows(tmp_path / "m.csv")[0]["yaw_deg"]) == pytest.approx(
        np.degrees(yaw_rad), abs=2
    )
