"""VIGOR: panoramas of four cities, each with the satellite tile whose middle quarter it is in."""

import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xview_localizer.errors import ConfigError
from xview_localizer.geometry.camera import Panorama, level_mount
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2, wrap
from xview_localizer.maps.sources import Map
from xview_localizer.match import SearchRegion
from xview_localizer.sensors.frame import Frame, View
from xview_localizer.training.sources import Labelled, listed
from xview_localizer.training.sources.photo import Photo

_METRES_PER_PIXEL = {
    "NewYork": 0.113248,
    "Seattle": 0.100817,
    "SanFrancisco": 0.118141,
    "Chicago": 0.111262,
}
_CROSS_AREA = {"train": ("NewYork", "Seattle"), "test": ("SanFrancisco", "Chicago")}
_LABELS, _FORM = "splits_new", "panorama.jpg satellite_LAT_LON.png and two offsets in pixels"
_TILE_PX, _DEPTH_UNITS_PER_M, _BLOCK_M = 640, 1000.0, 300.0
_NORTH = Pose2(yaw_rad=math.pi / 2)
_CAMERA_HEIGHT_M = 2.5  # about that of a mapping car's; the data set does not say


class Entry(NamedTuple):
    city: str
    panorama: str
    tile: str
    middle: tuple[float, float]  # the tile's latitude and longitude
    south_px: float  # the camera, from there
    west_px: float

    @property
    def name(self) -> str:
        return f"{self.city}/{self.panorama}"

    def files(self, root: Path, kinds: Collection[str]) -> dict[str, Path]:
        names = {
            "image": f"panorama/{self.panorama}",
            "depth": f"depth/{self.panorama.rpartition('.')[0]}.png",
            "imagery": f"satellite/{self.tile}",
        }
        return {kind: root / self.city / name for kind, name in names.items() if kind in kinds}


def holds(root: Path) -> bool:
    return any((root / city / "panorama").is_dir() for city in _METRES_PER_PIXEL)


def read(
    root: Path,
    split: str,
    maps: Sequence[Map],
    sensors: Collection[str],
    *,
    layers: Collection[str] = ("imagery",),
    cross_area: bool = False,
    known_heading: bool = True,
    seed: int = 0,
    limit: int | None = None,
) -> listed.Listed[Entry]:
    """`split` is train or test. Without a known heading, the seed turns each panorama."""
    if "points" in sensors:
        raise ConfigError("VIGOR has no LiDAR; choose a camera's method, with depth.source: topic")
    name = "pano_label_balanced.txt" if cross_area else f"same_area_balanced_{split}.txt"
    entries: list[Entry] = []
    for city in _CROSS_AREA[split] if cross_area else _METRES_PER_PIXEL:
        entries += listed.read_list(root / _LABELS / city / name, _FORM, partial(_entry, city))
    entries, kinds = listed.spread(entries, limit), {"image", *sensors, *layers}
    listed.require_files(file for each in entries for file in each.files(root, kinds).values())
    if "osm" in layers:
        listed.require_osm(maps, {entry.middle: None for entry in entries})
    return listed.Listed(entries, _Loader(root, maps, kinds, None if known_heading else seed))


def training_places(
    root: Path,
    maps: Sequence[Map],
    sensors: Collection[str],
    *,
    layers: Collection[str] = ("imagery",),
    cross_area: bool = False,
) -> dict[str, Sequence[Labelled]]:
    """The training frames by the block that their tile's middle is in. All look north."""
    frames = read(root, "train", maps, sensors, layers=layers, cross_area=cross_area)
    # Any fixed point nearby will do for the blocks' corner.
    corner = cache(
        lambda city: LocalFrame(*min(e.middle for e in frames.entries if e.city == city))
    )

    def block(entry: Entry) -> str:
        east, north = np.round(corner(entry.city).to_xy(*entry.middle) / _BLOCK_M).astype(int)
        return f"{entry.city}_{east}_{north}"

    return frames.grouped(map(block, frames.entries))


@dataclass(frozen=True)
class _Loader:
    root: Path
    maps: Sequence[Map]
    kinds: Collection[str]
    seed: int | None  # of the headings, if they are unknown

    def __call__(self, entry: Entry) -> Labelled:
        files, scale = entry.files(self.root, self.kinds), _METRES_PER_PIXEL[entry.city]
        origin, maps, side_m = LocalFrame(*entry.middle), list(self.maps), _TILE_PX * scale
        if "imagery" in files:
            tile = listed.read_picture(files["imagery"])
            maps.insert(0, Photo(entry.tile, tile, origin, side_m / len(tile)))
        image = listed.read_picture(files["image"])
        depth = listed.read_depth(files["depth"], _DEPTH_UNITS_PER_M) if "depth" in files else None
        # Seeded by its name, a frame is the same in every subset.
        (height, width, _), stamp_ns, turns = image.shape, zlib.crc32(entry.name.encode()), 0.0
        if self.seed is not None:
            turns = int(np.random.default_rng([self.seed, stamp_ns]).integers(width)) / width
            image, depth = _rolled(image, turns), None if depth is None else _rolled(depth, turns)
        view = View(image, Panorama(width, height), level_mount(Pose2(), _CAMERA_HEIGHT_M), depth)
        yaw_rad = wrap(_NORTH.yaw_rad + math.tau * turns)
        truth = Pose2(-entry.west_px * scale, -entry.south_px * scale, yaw_rad)
        yaw_range_rad = 0.0 if self.seed is None else math.pi
        region = SearchRegion(_NORTH, math.hypot(side_m, side_m) / 4, yaw_range_rad)
        return Labelled(Frame(stamp_ns, views=(view,)), maps, origin, truth, region)


def _rolled(panorama: Array, turns: float) -> Array:
    """As seen after turning anticlockwise."""
    return np.roll(panorama, round(turns * panorama.shape[1]), axis=1)


def _entry(city: str, words: list[str]) -> Entry:
    """The line's further tiles only partly fit."""
    panorama, tile, south_px, west_px = words[:4]
    lat, lon = map(float, tile.rpartition(".")[0].split("_")[1:])
    entry = Entry(city, panorama, tile, (lat, lon), float(south_px), float(west_px))
    if not (np.abs([lat, lon, *entry[-2:]]) <= (90, 180, _TILE_PX / 2, _TILE_PX / 2)).all():
        raise ValueError
    return entry
