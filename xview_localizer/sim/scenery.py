"""A world as coloured triangles: its things, and the roads and paint on its ground."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from xview_localizer.geometry.pose import Array
from xview_localizer.sim.world import Thing

_ROOFS = (150, 72, 52), (172, 96, 66), (92, 90, 94), (62, 62, 68), (160, 156, 148)
_COLOURS = {
    "building": ((228, 222, 206), (214, 190, 150), (168, 96, 76), (186, 190, 194), (222, 206, 186)),
    "vehicle": ((226, 226, 228), (36, 38, 44), (150, 154, 160), (150, 32, 32), (38, 62, 130)),
    "trunk": ((84, 66, 50),),
    "crown": ((58, 96, 44), (44, 78, 42), (88, 116, 50)),
    "wall": ((170, 164, 152), (140, 92, 72), (112, 86, 60)),
    "hedge": ((50, 88, 42), (66, 100, 46)),
}
_ROAD_M, _PAVEMENT_M, _FOOTWAY_M = 5.0, 6.4, 1.0  # from the middle to each edge
_LAYER_M = 0.01  # between what lies on the ground, which rays could not otherwise tell apart


class Surface(IntEnum):
    PLAIN = 0
    LAND = 1  # which takes its colour from the gardens' pattern
    FACADE = 2
    LEAVES = 3


class Mesh(NamedTuple):
    corners_m: Array  # (N, 3, 3)
    colour: Array  # (N, 3), from 0 to 1
    surface: Array

    @classmethod
    def of(cls, corners_m: Array, colour: Sequence[float] | Array, surface: Surface) -> "Mesh":
        count = len(corners_m)
        return cls(corners_m, np.tile(colour, (count, 1)) / 255, np.full(count, surface))

    @classmethod
    def joined(cls, *meshes: "Mesh") -> "Mesh":
        return cls(*(np.concatenate(parts) for parts in zip(*meshes, strict=True)))


def standing(things: Sequence[Thing], rng: np.random.Generator) -> Iterator[Mesh]:
    """A roof's colour says nothing of its walls', and neither is on any map."""
    for thing in things:
        colour, top = (_picked(each, rng) for each in (_COLOURS[thing.kind], _ROOFS))
        if thing.kind == "crown":
            yield Mesh.of(_crown(thing, rng), colour, Surface.LEAVES)
            continue
        surface = {"building": Surface.FACADE, "hedge": Surface.LEAVES}.get(
            thing.kind, Surface.PLAIN
        )
        for ring_m in (thing.outline_m, *thing.courtyards_m):
            rings_m = [_at_height(ring_m, z_m) for z_m in (thing.bottom_m, thing.top_m)]
            yield Mesh.of(_skin(np.array(rings_m)), colour, surface)
        lid = _flat(shapely.Polygon(thing.outline_m, thing.courtyards_m).buffer(0), thing.top_m)
        is_roof = thing.kind == "building"
        yield Mesh.of(lid, top, Surface.PLAIN) if is_roof else Mesh.of(lid, colour, surface)


def ground(
    roads_m: Array, footways_m: Array, area: shapely.Geometry, rng: np.random.Generator
) -> Iterator[Mesh]:
    roads, footways = (shapely.linestrings(each) for each in (roads_m, footways_m))
    land = area.envelope.buffer(2000, join_style="mitre")
    yield Mesh.of(_flat(land, 0), (0, 0, 0), Surface.LAND)
    network, dashes, mended = shapely.multilinestrings(roads), [], []
    for street in shapely.get_parts(shapely.line_merge(shapely.union_all(roads))):
        steps_m = np.arange(9, street.length - 9, 7.0)
        if rng.random() < 0.6:
            dashes += [_stretch(street, at_m, 3) for at_m in steps_m]
        for at_m in steps_m[rng.random(len(steps_m)) < 0.25]:
            mended.append(
                _stretch(street, at_m, rng.uniform(1, 6)).offset_curve(rng.uniform(-3, 3))
            )
    layers = (
        (footways, _FOOTWAY_M, (176, 166, 150)),
        ([network], _PAVEMENT_M, (166, 162, 156)),
        ([network], _ROAD_M, (96, 96, 100)),
        (mended, 0.8, (66, 66, 70)),
        (dashes, 0.12, (232, 232, 226)),
    )
    for level, (lines, half_m, colour) in enumerate(layers, 1):
        paved = shapely.buffer(np.array(lines, object), half_m, quad_segs=3, cap_style="square")
        yield Mesh.of(_flat(paved, level * _LAYER_M), _picked([colour], rng), Surface.PLAIN)


def _stretch(street: shapely.LineString, from_m: float, length_m: float) -> shapely.LineString:
    return shapely.LineString([street.interpolate(from_m + step_m) for step_m in (0, length_m)])


def _picked(colours: Sequence[Sequence[int]], rng: np.random.Generator) -> Array:
    return np.asarray(rng.choice(np.array(colours)) * rng.uniform(0.85, 1.1) + rng.normal(0, 3, 3))


def _at_height(points_m: Array, z_m: float) -> Array:
    return np.concatenate([points_m, np.full_like(points_m[..., :1], z_m)], -1)


def _flat(areas: shapely.Geometry | Array, z_m: float) -> Array:
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(areas))
    return _at_height(shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], z_m)


def _skin(rings_m: Array) -> Array:
    """The triangles between closed rings, each above the last."""
    a, b, c, d = rings_m[:-1, :-1], rings_m[:-1, 1:], rings_m[1:, 1:], rings_m[1:, :-1]
    return np.stack([a, b, c, a, c, d], -2).reshape(-1, 3, 3)


def _crown(tree: Thing, rng: np.random.Generator) -> Array:
    """A lumpy ball inside the box that a LiDAR's rays go into."""
    middle_m = tree.outline_m[:-1].mean(0)
    radius_m = np.linalg.norm(tree.outline_m[0] - middle_m) * 0.85
    around, up = np.exp(2j * np.pi * np.arange(9) / 9), np.linspace(0, np.pi, 6)[:, None]
    rings = radius_m * np.sin(up) * around * rng.uniform(0.8, 1.1, (6, 9))
    z_m = tree.bottom_m + (tree.top_m - tree.bottom_m) * (1 - np.cos(up)) / 2 + 0 * rings.real
    points_m = np.stack([rings.real + middle_m[0], rings.imag + middle_m[1], z_m], -1)
    return _skin(np.concatenate([points_m, points_m[:, :1]], 1))
