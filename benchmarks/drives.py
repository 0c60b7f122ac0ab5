"""Accuracy on the recorded drives, through the `xview` commands with default settings.

    XVIEW_SHARED=FOLDER python benchmarks/drives.py out/drives [DRIVE ...]

Prints the worst run of each drive. Finished runs are kept in the folder and not repeated.
"""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

DRIVES = "main_road", "suburb", "long_00", "business_park", "city_square", "long_06", "changed_road"
TRACES, SEEDS = ("hongkong", "berlin"), (0, 1, 2)
SHARED = Path(os.environ["XVIEW_SHARED"])
MAP = SHARED / "data/maps/karlsruhe.osm.pbf"
COLUMNS = (  # heading, file, figure, and which end is the worst
    ("One frame, mean (m)", "matches", "all_mean_m", max),
    ("One frame, spread (m)", "matches", "spread_m", max),
    ("Tracking, mean (m)", "trajectory", "mean_m", max),
    ("Tracking, spread (m)", "trajectory", "spread_m", max),
    ("Claimed", "trajectory", "claimed", min),
    ("Misleading rows", "trajectory", "misleading_rows", max),
    ("Overconfident", "trajectory", "overconfident", max),
    ("Without the map (m)", "summary", "baseline_mean_m", min),
)


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_bag(drive: str, trace: str, seed: int, out: Path) -> None:
    source = SHARED / "data/drives" / drive
    python(SHARED / "tools/make_bag.py", source, out, "--gnss", trace, "--seed", seed)


def measure(root: Path, drive: str, trace: str, seed: int) -> dict[str, Any]:
    out = root / f"{drive}-{trace}-{seed}"
    if not (out / "scores.json").exists():
        make_bag(drive, trace, seed, out)
        xview, inputs = ("-m", "xview_localizer"), (out / "bag", "--map", MAP)
        python(
            *xview, "match", *inputs, "--priors", out / "priors.csv", "--out", out / "matches.csv"
        )
        python(*xview, "replay", *inputs, "--reference", out / "reference.csv", "--out", out)
        scores = {"summary": json.loads((out / "summary.json").read_text())["error"]}
        for name in ("matches", "trajectory"):
            printed = python(SHARED / "tools/score.py", out / f"{name}.csv", out / "reference.csv")
            scores[name] = json.loads(printed)
        (out / "scores.json").write_text(json.dumps(scores))
        shutil.rmtree(out / "bag")
    return json.loads((out / "scores.json").read_text())


def main(root: str, *drives: str) -> None:
    print("| Drive |", " | ".join(heading for heading, *_ in COLUMNS), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for drive in drives or DRIVES:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [pool.submit(measure, Path(root), drive, *run) for run in product(TRACES, SEEDS)]
        cells = []
        for _, file, figure, worst in COLUMNS:
            values = [job.result()[file][figure] for job in jobs]
            cells.append("none" if None in values else f"{worst(values):.3g}")
        print(f"| `{drive}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
