"""Cross-view KITTI: raw drives, a satellite picture for each frame, and lists of frames.

The base is the left colour camera seen from above, whose pose is what the protocol scores.
"""

import math
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from xview_localizer.geometry.camera import Camera
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import planar_transform, transform_of
from xview_localizer.maps.sources import Map
from xview_localizer.match import SearchRegion
from xview_localizer.replay.kitti import camera_calibration, lidar_mount, read_scan
from xview_localizer.replay.messages import camera_info
from xview_localizer.sensors.frame import Frame, View, level_cloud
from xview_localizer.sensors.images import lenses
from xview_localizer.sensors.readings import Cloud
from xview_localizer.training.sources import Labelled, listed
from xview_localizer.training.sources.photo import Photo

_METRES_PER_PIXEL, _SHIFT_M, _DEPTH_UNITS_PER_M = 0.195829, 20.0, 256.0
_OXTS_FROM_BASE = Pose2(1.08, -0.26)
_FILES = {
    "oxts": "raw_data/{}/{}/oxts/data/{}.txt",
    "image": "raw_data/{}/{}/image_02/data/{}.png",
    "depth": "raw_data/{}/{}/image_02/depth/{}.png",
    "points": "raw_data/{}/{}/velodyne_points/data/{}.bin",
    "imagery": "satmap/{}/{}/{}.png",
}


class Entry(NamedTuple):
    day: str
    drive: str
    number: str
    shifts: tuple[float, ...]  # ahead, left and anticlockwise, from -1 to 1; none in training

    @property
    def name(self) -> str:
        return "/".join(self[:3])

    def file(self, root: Path, kind: str) -> Path:
        return root / _FILES[kind].format(*self[:3])


class _Rig(NamedTuple):
    camera: Camera
    oxts_from_optical: Array
    oxts_from_lidar: Array


def holds(root: Path) -> bool:
    return (root / "raw_data").is_dir()


def read(
    root: Path,
    split: str,
    maps: Sequence[Map],
    sensors: Collection[str],
    *,
    layers: Collection[str] = ("imagery",),
    yaw_range_deg: float = 10.0,
    limit: int | None = None,
) -> listed.Listed[Entry]:
    """`split` is train, test1 or test2. `sensors` and `layers` are a matcher's."""
    shifts = 0 if split == "train" else 3
    form = "day/drive/frame.png" + (" and three numbers from -1 to 1" if shifts else "")
    entries = listed.read_list(root / f"{split}_files.txt", form, lambda w: _entry(w, shifts))
    entries, kinds = listed.spread(entries, limit), {"oxts", *sensors, *layers} & set(_FILES)
    # KITTI itself lacks a few scans. Training skips those frames, and a test fails on them.
    listed.require_files(
        entry.file(root, kind).parent if kind == "points" else entry.file(root, kind)
        for entry in entries
        for kind in sorted(kinds)
    )
    if "points" in kinds and not shifts:
        entries = [entry for entry in entries if entry.file(root, "points").exists()]
    if "osm" in layers:
        listed.require_osm(maps, (_oxts(entry.file(root, "oxts"))[:2] for entry in entries))
    rigs = {day: _rig(root / "raw_data" / day) for day in sorted({each.day for each in entries})}
    return listed.Listed(entries, _Loader(root, maps, kinds, rigs, math.radians(yaw_range_deg)))


def training_places(
    root: Path,
    maps: Sequence[Map],
    sensors: Collection[str],
    *,
    layers: Collection[str] = ("imagery",),
) -> dict[str, Sequence[Labelled]]:
    """The training frames by drive."""
    frames = read(root, "train", maps, sensors, layers=layers)
    return frames.grouped(entry.drive for entry in frames.entries)


@dataclass(frozen=True)
class _Loader:
    root: Path
    maps: Sequence[Map]
    kinds: Collection[str]
    rigs: dict[str, _Rig]
    yaw_range_rad: float

    def __call__(self, entry: Entry) -> Labelled:
        lat, lon, _, roll_rad, pitch_rad, yaw_rad = _oxts(entry.file(self.root, "oxts"))
        origin, truth = LocalFrame(lat, lon), Pose2(yaw_rad=yaw_rad) @ _OXTS_FROM_BASE
        maps, region = list(self.maps), None
        if "imagery" in self.kinds:
            picture = listed.read_picture(entry.file(self.root, "imagery"))
            maps.insert(0, Photo(entry.name, picture, origin, _METRES_PER_PIXEL))
        if entry.shifts:  # They say where the truth is from the prior, along the truth's own axes.
            offset = np.multiply(entry.shifts, (_SHIFT_M, _SHIFT_M, self.yaw_range_rad))
            radius_m = math.hypot(_SHIFT_M, _SHIFT_M)
            region = SearchRegion(truth @ Pose2.of(-offset), radius_m, self.yaw_range_rad)
        tilt = transform_of((0, 0, 0), Rotation.from_euler("xy", [roll_rad, pitch_rad]).as_quat())
        return Labelled(self._frame(entry, tilt), maps, origin, truth, region)

    def _frame(self, entry: Entry, tilt: Array) -> Frame:
        rig, files = self.rigs[entry.day], {k: entry.file(self.root, k) for k in self.kinds}
        camera_pose = View(np.empty(0), rig.camera, tilt @ rig.oxts_from_optical).pose
        level_from_oxts = planar_transform(camera_pose.inverse()) @ tilt
        frame = Frame(zlib.crc32(entry.name.encode()))  # a stamp is only a matcher's seed here
        if "points" in files and files["points"].exists():
            with listed.reading(files["points"]):
                cloud = Cloud(frame.stamp_ns, "", read_scan(files["points"]))
            frame = level_cloud(cloud, level_from_oxts @ rig.oxts_from_lidar)
        if "image" not in files:
            return frame
        image = listed.read_picture(files["image"])
        with listed.reading(files["image"]):
            if image.shape[1::-1] != (size := (rig.camera.width, rig.camera.height)):
                raise ValueError(f"the day's calibration is for pictures of {size[0]} x {size[1]}")
        depth = listed.read_depth(files["depth"], _DEPTH_UNITS_PER_M) if "depth" in files else None
        view = View(image, rig.camera, level_from_oxts @ rig.oxts_from_optical, depth)
        return replace(frame, views=(view,))


def _entry(words: list[str], count: int) -> Entry:
    day, drive, file = re.split(r"[/\\]", words[0])
    shifts = tuple(map(float, words[1:])) if count else ()
    if len(shifts) != count or not all(abs(shift) <= 1 for shift in shifts):
        raise ValueError
    return Entry(day, drive, Path(file).stem, shifts)


def _oxts(file: Path) -> list[float]:
    """Latitude, longitude, altitude, roll, pitch and yaw."""
    with listed.reading(file):
        values = [float(word) for word in file.read_text().split()[:6]]
        if len(values) < 6 or not (np.isfinite(values).all() and abs(values[0]) <= 90):
            raise ValueError("it does not start with a position and an attitude")
    return values


def _rig(day: Path) -> _Rig:
    with listed.reading(day / "calib_*.txt"):
        mount, projection = camera_calibration(day)
        _, lens = lenses(camera_info(0, "", *projection))
        return _Rig(lens.camera, mount @ lens.frame_from_optical, lidar_mount(day))
