"""The recorded drives with a poorer LiDAR, or with the wrong part of the map.

XVIEW_SHARED=FOLDER python benchmarks/variations.py lidar|wrong-map
"""

import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from drives import DRIVES, MAP, SHARED, make_bag, python

from xview_localizer.config import Config
from xview_localizer.geometry.geodesy import WGS84
from xview_localizer.geometry.pose import Array
from xview_localizer.maps.sources import open_map
from xview_localizer.replay import messages
from xview_localizer.replay.bag import open_recording
from xview_localizer.replay.recording import Record
from xview_localizer.replay.run import replay
from xview_localizer.sensors import decode


def every_second_degree(points_m: Array) -> Array:
    elevation_deg = np.degrees(np.arctan2(points_m[:, 2], np.hypot(*points_m[:, :2].T)))
    return np.abs((elevation_deg - 0.5) % 2 - 1) < 0.2


def within_25_m(points_m: Array) -> Array:
    return np.hypot(*points_m[:, :2].T) < 25


def front_120_degrees(points_m: Array) -> Array:
    return np.abs(np.arctan2(points_m[:, 1], points_m[:, 0])) < np.radians(60)


def thinned(keep: Callable[[Array], Array], record: Record) -> Record:
    if record.topic != "/points":
        return record
    cloud = decode.cloud(record.message)
    points_m = cloud.points_m[keep(cloud.points_m)]
    return record._replace(message=messages.cloud(cloud.stamp_ns, cloud.frame_id, points_m))


def displaced(bearing_deg: float, record: Record) -> Record:
    """Moving every fix by 300 m is moving the map the other way."""
    if record.topic != "/fix":
        return record
    lon, lat, _ = WGS84.fwd(record.message.longitude, record.message.latitude, bearing_deg, 300)
    return record._replace(message=replace(record.message, latitude=lat, longitude=lon))


def run(drive: str, changes: list[Callable[[Record], Record]]) -> list[dict[str, Any]]:
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        make_bag(drive, "berlin", 1, out)
        for change in changes:
            with open_recording(out / "bag") as bag:
                bag.records = partial(
                    lambda c, read, topics: map(c, read(topics)), change, bag.records
                )
                replay(bag, [open_map(MAP)], Config(), out, report=False)
            files = out / "trajectory.csv", out / "reference.csv"
            scores.append(json.loads(python(SHARED / "tools/score.py", *files)))
    return scores


def main(kind: str) -> None:
    if kind == "lidar":
        drives = "main_road", "suburb", "business_park", "city_square"
        changes = {
            keep.__name__: partial(thinned, keep)
            for keep in (every_second_degree, within_25_m, front_120_degrees)
        }
    else:
        drives = DRIVES
        changes = {f"{bearing}°": partial(displaced, bearing) for bearing in (20, 110, 200, 290)}
    print("Share claimed, and misleading rows\n| Drive |", " | ".join(changes), "|")
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(run, changes=list(changes.values())), drives)
        for drive, scores in zip(drives, results, strict=True):
            cells = (f"{each['claimed']:.2f}, {each['misleading_rows']:.0f}" for each in scores)
            print(f"| `{drive}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
