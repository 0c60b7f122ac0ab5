"""The compact models over whole drives, through the `xview` commands with default settings.

    XVIEW_SHARED=FOLDER python benchmarks/compact_drives.py out/compact pinhole|panorama SEED ...
    XVIEW_SHARED=FOLDER python benchmarks/compact_drives.py out/compact wrong pinhole|panorama SEED
    XVIEW_SHARED=FOLDER python benchmarks/compact_drives.py out/compact real

The first scores the demo, and the second replays one of its bags on the wrong maps. The third
adapts RHO to one real drive and tests it on another; those weights derive from KITTI, and are
not for shipping. Finished runs are kept and not repeated.
"""

import json
import sys
from pathlib import Path
from typing import Any

from drives import MAP, SHARED, make_bag, python

from xview_localizer.sim.town import DEMO_TOWN

XVIEW = "-m", "xview_localizer"
PAIRS = {"pinhole": "loc2,pidloc", "panorama": "loc2,rho"}
FIGURES = "mean_m", "claimed", "misleading_rows", "overconfident"


def scored(estimate: Path, reference: Path) -> dict[str, Any]:
    return json.loads(python(SHARED / "tools/score.py", estimate, reference))


def demo(root: Path, rig: str, seed: str) -> None:
    """The pair's demo leaves a bag, which each method then replays alone."""
    pair, out = PAIRS[rig], root / f"demo-{rig}-{seed}"
    for method in (pair, *pair.split(",")):
        own = out if method == pair else out / method
        if method == pair and not (own / "summary.json").exists():
            python(*XVIEW, "demo", "--method", pair, "--seed", seed, "--out", out)
        elif not (own / "summary.json").exists():
            maps = "--map", DEMO_TOWN, "--map", out / "demo_aerial.tif"
            (out / "rig.yaml").write_text(f"camera.panorama: {rig == 'panorama'}")
            cameras = "--config", out / "rig.yaml"
            how = "--method", method, "--model", "compact", "--no-report"
            python(*XVIEW, "replay", out / "demo.mcap", *maps, *cameras, *how, "--out", own)
        score = scored(own / "trajectory.csv", out / "reference.csv")
        print(rig, seed, method, *(f"{name} {score[name]}" for name in FIGURES), flush=True)


def wrong_town(root: Path, rig: str, seed: str) -> None:
    """The demo's bag again, with the maps of another town that lies at the same spot."""
    out, town = root / f"demo-{rig}-{seed}", root / "wrong_town"
    if not town.exists():
        python(*XVIEW, "simulate", "--seed", 9, "--duration", 40, "--speed", 40, "--out", town)
    maps = "--map", town / "map.osm", "--map", town / "aerial.tif"
    how = "--method", PAIRS[rig], "--model", "compact", "--config", out / "rig.yaml", "--no-report"
    if not (summary := out / "wrong/summary.json").exists():
        python(*XVIEW, "replay", out / "demo.mcap", *maps, *how, "--out", summary.parent)
    print(rig, seed, *(json.loads(summary.read_text())[name] for name in ("states", "matches")))


def real(root: Path) -> None:
    taught, tested, run = root / "main_road", root / "business_park", root / "adapted"
    for drive in (taught, tested):
        if not drive.exists():
            make_bag(drive.name, "hongkong", 0, drive)
    how = "--method", "rho", "--map", MAP
    python(
        *XVIEW,
        "train",
        taught / "bag",
        *how,
        "--model",
        "compact",
        "--recipe",
        "rho_adapt",
        "--out",
        run,
    )
    header, *rows = (tested / "priors.csv").read_text().splitlines()
    (root / "priors.csv").write_text(
        "\n".join([f"{header},accepted", *(f"{row},0" for row in rows)])
    )
    print("prior", scored(root / "priors.csv", tested / "reference.csv"))
    for model in ("compact", run / "model"):
        files = "--priors", tested / "priors.csv", "--out", root / "matches.csv"
        python(*XVIEW, "match", tested / "bag", *how, "--model", model, *files)
        print(model, scored(root / "matches.csv", tested / "reference.csv"), flush=True)


def main(root: str, part: str, *rest: str) -> None:
    Path(root).mkdir(parents=True, exist_ok=True)
    if part == "real":
        real(Path(root))
    elif part == "wrong":
        wrong_town(Path(root), *rest)
    else:
        for seed in rest:
            demo(Path(root), part, seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
