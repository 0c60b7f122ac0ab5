"""Several methods in one localizer: their settings, their frames and their faults."""

import json

import cv2
import numpy as np
import pytest
from helpers import SECOND
from story import SHARP, found

from xview_localizer import localizer
from xview_localizer.config import Config
from xview_localizer.errors import ConfigError, SensorError
from xview_localizer.health import Health
from xview_localizer.match import Match, Mode
from xview_localizer.matchers.several import configs_by_method
from xview_localizer.replay import messages
from xview_localizer.replay.recording import Record
from xview_localizer.runtime.bundle import Bundle, Description, save_bundle
from xview_localizer.sim.drive import START_NS
from xview_localizer.sim.recorder import write_bag


@pytest.fixture
def bundles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, method in {"a": "rho", "a,b": "loc2", "c": "rho"}.items():
        description = Description(method=method, origin="a test", licence="none", settings={})
        save_bundle(Bundle(description, {}), tmp_path / folder)


@pytest.mark.parametrize(
    ("method", "model", "models"),
    [
        ("loc2", "x,y", {"loc2": "x,y"}),
        ("loc2, footprint,rho", "c, a,b", {"loc2": "a,b", "footprint": "", "rho": "c"}),
        ("footprint,rho,pidloc", "compact,a", {"footprint": "", "rho": "a", "pidloc": "compact"}),
        ("loc2,rho", "a", {"loc2": "", "rho": "a"}),
    ],
)
def test_each_bundle_goes_to_its_method(bundles, method, model, models):
    configs = configs_by_method(Config(method=method, model=model)).values()
    assert [(each.method, each.model) for each in configs] == list(models.items())


@pytest.mark.parametrize(
    ("method", "model", "cause"),
    [
        ("rho,rho", "a", "list different ones"),
        ("rho,", "a", "out of footprint, loc2"),
        ("footprint,loc2", "a", "a is a model for rho; add that method"),
        ("footprint,rho", "a,c", "a and c are both for rho"),
    ],
)
def test_lists_that_make_no_sense_are_refused(bundles, method, model, cause):
    with pytest.raises(ConfigError, match=cause):
        configs_by_method(Config(method=method, model=model))


class Knowing:
    """A matcher that knows the truth, and fails if it is given a frame that lacks its sensor."""

    layers, reach_m, runtime = ("osm",), 10.0, None

    def __init__(self, method, drive, broken):
        self.sensors = {"footprint": ("points",), "rho": ("image",)}.get(
            method, ("image", "points")
        )
        self.truth = dict(zip(drive.stamps_ns, drive.poses, strict=True))
        self.broken = method == broken

    def match(self, frame, patch, region):
        assert bool(frame.views) == ("image" in self.sensors)
        if self.broken:
            raise SensorError("this model is for another camera")
        return found(Match(frame.stamp_ns, region), [Mode(self.truth[frame.stamp_ns], SHARP, 5.0)])


@pytest.fixture
def replayed(command, monkeypatch, town, drive, records, tmp_path):
    """Four seconds, with a panorama beside each scan until the camera dies."""

    def replay(methods, camera_s=4, frame_id="lidar", broken="", report="--no-report"):
        monkeypatch.setattr(localizer, "make_matcher", lambda c: Knowing(c.method, drive, broken))
        png, kept = cv2.imencode(".png", np.zeros((4, 8, 3), np.uint8))[1], []
        for record in (each for each in records if each.time_ns < START_NS + 4 * SECOND):
            if record.topic == "/points" and record.time_ns < START_NS + camera_s * SECOND:
                image = messages.compressed_image(record.time_ns, frame_id, "png", png)
                kept.append(Record(record.time_ns, "/image/compressed", image))
            kept.append(record)
        write_bag(tmp_path / "drive.mcap", kept)
        (tmp_path / "settings.yaml").write_text("camera.panorama: true")
        options = "--method", methods, "--config", tmp_path / "settings.yaml", "--out", tmp_path
        error = command("replay", tmp_path / "drive.mcap", "--map", town.path, report, *options)
        return error or json.loads((tmp_path / "summary.json").read_text())

    return replay


def test_each_method_gets_its_frames_and_its_place_in_the_results(replayed, tmp_path):
    summary = replayed("footprint,loc2,rho", camera_s=1, report="--report")
    counts = {name: own["matches"]["accepted"] for name, own in summary["methods"].items()}
    assert counts == {"footprint": 20, "loc2": 5, "rho": 5}
    assert summary["matches"] == {"accepted": 30}
    assert summary["methods"]["footprint"]["tracking"] == summary["states"]["tracking"] > 0.5
    assert "<b>rho</b> held the pose for 0 %" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("trouble", "faults", "missing"),
    [
        ({"camera_s": 0}, [], ["image"]),
        ({"frame_id": "unmounted"}, ["loc2 image"], []),
        ({"broken": "loc2"}, ["loc2 match"], []),
    ],
)
def test_one_methods_trouble_is_named_and_stops_no_other(replayed, trouble, faults, missing):
    summary = replayed("loc2,footprint", **trouble)
    assert summary["states"]["tracking"] > 0.5
    assert list(summary["faults"]) == faults
    assert summary["methods"]["loc2"] == {"tracking": 0, "matches": {}, "missing": missing}


def test_replay_stops_if_no_method_can_run(replayed):
    assert "record `image` too" in replayed("loc2,rho", camera_s=0)
    assert "no transform from base_link to unmounted" in replayed("loc2,rho", frame_id="unmounted")


def test_single_frames_take_one_method(command, town, bag, tmp_path):
    priors = tmp_path / "priors.csv"
    priors.write_text("stamp_ns,lat,lon,yaw_deg,radius_m,yaw_range_deg\n1,49,8,0,20,10\n")
    options = "--map", town.path, "--priors", priors, "--out", tmp_path / "out.csv"
    assert "by one method, not loc2,rho" in command("match", bag, "--method", "loc2,rho", *options)


def test_fault_is_bearable_only_while_some_method_is_free_of_faults():
    health = Health({"footprint": ("points",), "loc2": ("image", "points")})
    problems = health.problems(0, expect_all=True)
    assert "so loc2 can match nothing" in problems["image"]
    assert "so nothing can be matched" in problems["points"]
    assert health.bearable(["image", "loc2 match", "odom"]) == {"image", "loc2 match"}
    assert not health.bearable(["image", "footprint match"])
