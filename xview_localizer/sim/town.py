"""A made-up town as OpenStreetMap data. `python -m xview_localizer.sim.town FILE` writes one."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import osmium
import shapely

from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2

DEMO_TOWN = Path(__file__).with_name("demo_town.osm")
_MID_ATLANTIC = 45.0, -30.0  # where it cannot be taken for a real place


def write_town(
    path: Path, seed: int = 0, streets: int = 6, centre: tuple[float, float] = _MID_ATLANTIC
) -> None:
    rng = np.random.default_rng(seed)
    axes_m = np.cumsum(rng.uniform(85, 130, (2, streets)), axis=1)
    junctions_m = np.stack(np.meshgrid(*(axes_m - axes_m.mean(1, keepdims=True))), axis=-1)
    junctions_m = Pose2(yaw_rad=0.3).apply(junctions_m + rng.normal(0, 9, junctions_m.shape))
    roads = [*junctions_m, *junctions_m.swapaxes(0, 1)]
    taken = shapely.buffer(shapely.multilinestrings(roads), 6.5)
    ways = [(road, {"highway": "residential"}) for road in roads]
    for road in roads:
        for start_m, end_m in (*pairwise(road), *pairwise(road[::-1])):
            for house_m in _frontage(start_m, end_m, rng):
                if not taken.intersects(house := shapely.Polygon(house_m)):
                    taken = taken.union(house)
                    ways.append((np.r_[house_m, house_m[:1]], {"building": "yes"}))
    write_ways(path, ways, LocalFrame(*centre))


def _frontage(start_m: Array, end_m: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Houses or blocks of flats, some with a wing, along the left of one street."""
    span = complex(*(end_m - start_m))
    street = Pose2.of(np.r_[start_m, np.angle(span)])
    size, along_m = rng.choice([1.0, 1.0, 1.8]), rng.uniform(7, 12)
    while along_m < abs(span) - 15:
        width, depth = rng.uniform(8, 15) * size, rng.uniform(8, 14)
        outline = [(0, 0), (width, 0), (width, depth), (0, depth)]
        if rng.random() < 0.4:
            outline[:1] = [(0, 2.5), (width / 2, 2.5), (width / 2, 0)]
        yield (street @ Pose2(along_m, rng.uniform(7.5, 13), 0)).apply(np.array(outline))
        along_m += width + rng.uniform(2, 11)


def write_ways(path: Path, ways: list[tuple[Array, dict[str, str]]], frame: LocalFrame) -> None:
    ids: dict[tuple[float, ...], int] = {}
    nodes = [[ids.setdefault(tuple(point), len(ids) + 1) for point in way] for way, _ in ways]
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for point_m, number in ids.items():
            lat, lon = frame.to_lat_lon(*point_m)
            writer.add_node(osmium.osm.mutable.Node(id=number, location=(lon, lat)))
        for number, (references, (_, tags)) in enumerate(zip(nodes, ways, strict=True), 1):
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=references, tags=tags))


if __name__ == "__main__":
    write_town(Path(sys.argv[1]))
