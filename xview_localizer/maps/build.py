"""Making map packs from OpenStreetMap files, on request or into the cache."""

import hashlib
import json
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path

import numpy as np
import platformdirs
import shapely

from xview_localizer.errors import MapError, OutputError
from xview_localizer.files import staged
from xview_localizer.geometry.geodesy import Bounds
from xview_localizer.maps import osm
from xview_localizer.maps.pack import (
    FORMAT_VERSION,
    SUFFIX,
    MapPack,
    PackInfo,
    tiles_over,
    write_pack,
)

Progress = Callable[[int, None], None]  # features read so far, of a total that is not known
_BATCH = 5000
# Each tile holds its shapes whole. Seas and nature reserves would swamp the pack, unseen.
_MAX_SHAPE_DEG = 0.25


def open_pack(path: Path, progress: Progress | None = None) -> MapPack:
    """Open a pack, or an OpenStreetMap file through a pack that is built once and cached."""
    _require_file(path)
    if not path.name.lower().endswith(osm.SUFFIXES):
        return MapPack(path)
    stat = path.stat()
    identity = repr((path.resolve(), stat.st_size, stat.st_mtime_ns, FORMAT_VERSION))
    name = hashlib.sha256(identity.encode()).hexdigest()[:24] + SUFFIX
    cached = platformdirs.user_cache_path("xview_localizer") / "maps" / name
    try:
        return MapPack(cached)
    except MapError:
        return build_pack(path, cached, progress)


def build_pack(source: Path, out: Path, progress: Progress | None = None) -> MapPack:
    """Shapes are sorted into tiles on disk, so memory does not grow with the map."""
    _require_file(source)
    if out.exists() and out.samefile(source):
        raise OutputError(f"{out} is the map being read; name the pack *{SUFFIX}")
    try:
        with (
            staged(out.parent) as stage,
            tempfile.TemporaryDirectory(dir=stage) as scratch,
            closing(sqlite3.connect(Path(scratch) / "sorting")) as sorting,
        ):
            info = _sort_into_tiles(source, Path(scratch), sorting, progress)
            tiles = sorting.execute(
                "SELECT x, y, '[' || group_concat(record) || ']' FROM placed GROUP BY x, y"
            )
            write_pack(stage / out.name, info, tiles)
    except sqlite3.Error as error:
        raise OutputError(f"cannot write {out}: {error}; free some space") from error
    return MapPack(out)


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise MapError(f"there is no map file at {path}; check the path")


def _sort_into_tiles(
    source: Path, scratch: Path, sorting: sqlite3.Connection, progress: Progress | None
) -> PackInfo:
    sorting.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        "CREATE TABLE placed (x INTEGER, y INTEGER, record TEXT);"
    )
    elements = osm.read_elements(source, scratch)
    low, high = np.full(2, np.inf), np.full(2, -np.inf)
    features = buildings = 0
    while batch := list(islice(elements, _BATCH)):
        boxes = shapely.bounds(shapely.from_wkb([bytes.fromhex(e.wkb_hex) for e in batch]))
        keep = (boxes[:, 2:] - boxes[:, :2]).max(1) <= _MAX_SHAPE_DEG
        low = np.minimum(low, boxes[keep, :2].min(0, initial=np.inf))
        high = np.maximum(high, boxes[keep, 2:].max(0, initial=-np.inf))
        kept = [element for element, wanted in zip(batch, keep, strict=True) if wanted]
        rows = _placed(kept, boxes[keep].tolist(), features)
        sorting.executemany("INSERT INTO placed VALUES (?, ?, ?)", rows)
        features += len(kept)
        buildings += sum("building" in element.tags for element in kept)
        if progress:
            progress(features, None)
    if not features:
        raise MapError(
            f"{source} has no buildings or roads with positions; export the area again, "
            "nodes included and sorted (`osmium sort`)"
        )
    sorting.execute("CREATE INDEX by_tile ON placed (x, y)")
    (tiles,) = sorting.execute("SELECT count(*) FROM (SELECT DISTINCT x, y FROM placed)").fetchone()
    return PackInfo(
        source=source.name,
        built=datetime.now(timezone.utc).date().isoformat(),
        bounds=Bounds(*low.tolist(), *high.tolist()),
        tiles=tiles,
        features=features,
        buildings=buildings,
    )


def _placed(
    elements: list[osm.Element], boxes: list[list[float]], first: int
) -> Iterator[tuple[int, int, str]]:
    for number, (element, box) in enumerate(zip(elements, boxes, strict=True), first):
        record = f'[{number},{json.dumps(element.tags)},"{element.wkb_hex}"]'
        for x, y in tiles_over(*box):
            yield x, y, record
