"""How one world looks on the day of a drive, and on the day that it was photographed from above."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from xview_localizer.geometry.pose import Array
from xview_localizer.maps.patch import MapPatch
from xview_localizer.sim.renderer import Land, Light, Renderer
from xview_localizer.sim.scenery import Mesh, ground, standing
from xview_localizer.sim.world import World

_TINT, _FADING = 0.04, 0.25


def renderers(
    world: World, patch: MapPatch, area: shapely.Geometry, rng: np.random.Generator
) -> tuple[Renderer, Renderer]:
    """For cameras; and for the aerial image, with other light, colours and parked cars."""
    shapely.prepare(area)

    def within(lines_m: Array) -> Array:
        return np.asarray(lines_m[shapely.intersects(area, shapely.linestrings(lines_m))])

    def meshes(of: World, vehicles: bool) -> Iterator[Mesh]:
        return standing([each for each in of.things if (each.kind == "vehicle") == vehicles], rng)

    roads_m = within(patch.roads)
    lasting = *ground(roads_m, within(patch.footways), area, rng), *meshes(world, False)
    land, now = Land.drawn(rng), Mesh.joined(*lasting, *meshes(world, True))
    then = Mesh.joined(
        *lasting, *meshes(World.like(replace(patch, rings=[], roads=roads_m), rng), True)
    )
    tint, fading = np.eye(3) + rng.normal(0, _TINT, (3, 3)), rng.uniform(0, _FADING)

    def recoloured(colours: Array, white: float) -> Array:
        return np.asarray((1 - fading) * colours @ tint + fading * white / 2).clip(0, white)

    then = then._replace(colour=recoloured(then.colour, 1))
    land_then = land._replace(gardens=recoloured(land.gardens, 255).astype(np.uint8))
    return Renderer(now, land, Light.drawn(rng)), Renderer(then, land_then, Light.drawn(rng))
