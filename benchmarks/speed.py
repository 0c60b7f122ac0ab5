"""Time against a peer in the same run, on main_road. Needs the `benchmark` extra.

XVIEW_SHARED=FOLDER python benchmarks/speed.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import osmium
from drives import MAP, make_bag
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

from xview_localizer.config import Config
from xview_localizer.localizer import Localizer
from xview_localizer.maps.build import build_pack
from xview_localizer.maps.sources import open_map
from xview_localizer.replay.bag import open_recording
from xview_localizer.sensors.decode import DECODERS
from xview_localizer.sensors.readings import Cloud


def seconds(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def bare_osmium_pass() -> None:
    areas = osmium.filter.EntityFilter(osmium.osm.AREA)
    for _ in osmium.FileProcessor(MAP).with_areas().with_filter(areas):
        pass


def report(what: str, ours_s: float, peer: str, peers_s: float) -> None:
    print(f"{what}: {ours_s * 1e3:.0f} ms, {ours_s / peers_s:.2f} times {peer}")


def main(out: Path) -> None:
    make_bag("main_road", "hongkong", 0, out)
    report(
        "Building Karlsruhe's pack",
        seconds(lambda: build_pack(MAP, out / "map.xvmap")),
        "a bare osmium pass",
        seconds(bare_osmium_pass),
    )
    localizer = Localizer(Config(), [open_map(out / "map.xvmap")])
    localizer.matchers["footprint"].warm_up()
    scans, tracked_s, searched_s = [], [], []
    with open_recording(out / "bag") as bag:
        for _, topic, message in bag.records(["/points", "/imu", "/odom", "/fix", "/tf_static"]):
            start_s = time.perf_counter()
            reading = DECODERS[topic.lstrip("/")](message)
            matched = next(iter(localizer.process(reading)), None)
            if matched and isinstance(reading, Cloud):
                spent_s = time.perf_counter() - start_s
                (searched_s if matched.match.likelihood else tracked_s).append(spent_s)
                scans.append(reading.points_m.astype(float))
    kiss = KissICP(load_config(None))
    kiss_s = [seconds(lambda scan=scan: kiss.register_frame(scan, np.array([]))) for scan in scans]
    for name, percent in (("median", 50), ("99th percentile", 99)):
        ours_s, peers_s = np.percentile(tracked_s, percent), np.percentile(kiss_s, percent)
        report(f"A tracked scan, {name}", ours_s, "KISS-ICP on the same scans", peers_s)
    report(
        "A search, 90 m and any heading",
        np.median(searched_s),
        "one KISS-ICP scan",
        np.median(kiss_s),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
