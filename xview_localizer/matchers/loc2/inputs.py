"""What Loc² is shown, in training and in use."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from xview_localizer.geometry.pose import Pose2
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.matchers.learned.views import VirtualCamera, rays_of, render
from xview_localizer.matchers.loc2 import cells
from xview_localizer.matchers.loc2.settings import Settings
from xview_localizer.sensors.frame import Frame

_TYPICAL_DEPTH_M = 12.0  # relative depth is scaled to this median, only so that the cap applies


class Ground(NamedTuple):
    virtual: VirtualCamera
    image: Tensor  # the settings' band of it
    points: Tensor
    valid: Tensor


def ground_of(
    frame: Frame, turn_rad: float, settings: Settings, source: DepthSource, device: torch.device
) -> Ground:
    virtual = VirtualCamera.at(frame.views[0], settings.lens, turn_rad)
    image = render(frame.views, virtual, device)
    depth = source.at(frame, virtual, image, settings.cell_px)
    if not source.metric:
        depth = depth * _TYPICAL_DEPTH_M / depth.nanmedian()
    points, valid = cells.lift(depth, virtual.camera, settings.max_depth_m)
    if settings.compact:
        right, _, ahead = rays_of(virtual.camera, settings.cell_px, device).unbind(-1)
        points = depth.nan_to_num(0).clamp(max=settings.max_depth_m) * torch.complex(-ahead, right)
    points, valid = (each.reshape(depth.shape)[settings.band_cells] for each in (points, valid))
    return Ground(virtual, image[:, :, slice(*settings.band_px)], points.flatten(), valid.flatten())


def turn_for(camera: Pose2, settings: Settings) -> float:
    """A panorama's model of known heading wants north ahead."""
    turns = settings.camera == "panorama" and settings.known_heading
    return math.pi / 2 - camera.yaw_rad if turns else 0.0


def tile_for(camera: Pose2, settings: Settings) -> Pose2:
    """A pinhole model wants the heading to the right, and a panorama's wants north up."""
    if settings.camera == "panorama":
        return camera._replace(yaw_rad=0.0)
    return camera @ Pose2(settings.ahead_m)
