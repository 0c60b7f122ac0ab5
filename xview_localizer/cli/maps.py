"""`xview map`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xview_localizer.cli.progress import bar

if TYPE_CHECKING:
    from xview_localizer.maps.pack import MapPack

app = typer.Typer(help="Make and inspect map packs.", no_args_is_help=True)


@app.command()
def build(
    source: Annotated[Path, typer.Argument(help="An .osm or .osm.pbf file.")],
    out: Annotated[
        Path | None, typer.Option(help="The pack; by default named after the source, here.")
    ] = None,
) -> None:
    """Turn OpenStreetMap data into a tiled pack to take on the vehicle."""
    from xview_localizer.maps.build import build_pack
    from xview_localizer.maps.pack import SUFFIX

    name = source.name.partition(".")[0] + SUFFIX
    out = out / name if out and out.is_dir() else out or Path(name)
    with bar(f"Reading {source.name}") as progress:
        pack = build_pack(source, out, progress)
    _describe(pack)


@app.command()
def info(path: Annotated[Path, typer.Argument(help="A pack, or an OpenStreetMap file.")]) -> None:
    """Say what a map holds and covers."""
    _describe(*open_maps([path]))


def open_maps(paths: Sequence[Path]) -> list["MapPack"]:
    from xview_localizer.maps.build import open_map

    with bar("Preparing the map") as progress:
        return [open_map(path, progress) for path in paths]


def _describe(pack: "MapPack") -> None:
    bounds, (width_m, height_m) = pack.info.bounds, pack.info.bounds.size_m
    rows = {
        "pack": f"{pack.path} (format {pack.version}, {pack.path.stat().st_size / 1e6:.1f} MB)",
        "source": f"{pack.info.source}, packed on {pack.info.built}",
        "latitude": f"{bounds.south:.5f} to {bounds.north:.5f} ({height_m / 1e3:.1f} km)",
        "longitude": f"{bounds.west:.5f} to {bounds.east:.5f} ({width_m / 1e3:.1f} km)",
        "buildings": f"{pack.info.buildings:,}",
        "features": f"{pack.info.features:,} in {pack.info.tiles:,} tiles",
        "credit": pack.info.attribution,
    }
    for name, value in rows.items():
        print(f"{name:<10} {value}")
