"""RHO's training samples."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from xview_localizer.errors import SensorError
from xview_localizer.maps.classes import cut_classes
from xview_localizer.matchers.learned.exercise import Exercise
from xview_localizer.matchers.learned.recipe import Recipe
from xview_localizer.matchers.learned.sampling import to_bytes
from xview_localizer.matchers.rho import rig, tiles
from xview_localizer.matchers.rho.network import Lift, row_hints
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.runtime.checkpoint import Tensors

LAYER, NEEDS_DEPTH = "osm", False
_EDGE = 0.45  # of the tile, from its middle
_CPU = torch.device("cpu")


def samples(exercise: Exercise, settings: Settings, recipe: Recipe) -> Iterator[Tensors]:
    # A panorama is split at any angle, or its first view would always look along the road.
    turn_rad = exercise.rng.uniform(0, math.tau)
    shown = rig.network_views(exercise.frame.views, settings, _CPU, turn_rad)
    if not recipe.single_views and len({image.shape for _, image in shown}) > 1:
        raise SensorError("the cameras' views differ in size; set single_views in the recipe")
    camera = exercise.truth @ shown[0][0].pose
    middle = exercise.prior(camera, recipe.prior_m, 0.0)[:2]
    sizes = tiles.sides_px(settings)[0], 1 / settings.pixels_per_metre
    tile = cut_classes(exercise.maps, exercise.origin, middle, *sizes)
    if not tile.image.any() or camera.distance_m(tile.map_from_tile) > _EDGE * settings.map_m:
        return
    for views in [[each] for each in shown] if recipe.single_views else [shown]:
        camera = exercise.truth @ views[0][0].pose
        heading_rad = math.pi / 2 - camera.yaw_rad
        guess_rad = heading_rad + math.radians(recipe.prior_deg) * exercise.rng.uniform(-1, 1)
        yield _stacked([_view(each, views[0], exercise, settings) for each in views]) | {
            "classes": torch.tensor(tile.image),
            "truth": torch.tensor([*tile.pixels(camera.xy).tolist(), heading_rad]),
            "guess_rad": torch.tensor(guess_rad),
        }


def _view(shown: rig.Shown, first: rig.Shown, exercise: Exercise, settings: Settings) -> Tensors:
    virtual, image = shown
    lift, stride = Lift.of(virtual.camera, settings, _CPU), settings.stride
    depth_m = torch.full([side // stride for side in image.shape[2:]], torch.nan)
    if exercise.depth and exercise.depth.metric:
        depth_m = exercise.depth.at(exercise.frame, virtual, image, stride).float()
    hints = row_hints(virtual.camera, virtual.height_m, settings, _CPU)
    return {
        "views": to_bytes(image),
        "bin_weights": lift.bin_weights,
        "polar_px": lift.polar_px[0],
        "valid": lift.valid,
        "poses": torch.tensor(first[0].pose.inverse() @ virtual.pose),
        "depth_m": depth_m,
    } | ({"row_hints": hints[0][0]} if hints else {})


def _stacked(views: Sequence[dict[str, Tensor]]) -> Tensors:
    return {name: torch.stack([view[name] for view in views]) for name in views[0]}
