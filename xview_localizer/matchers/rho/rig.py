"""The level pinhole views that the network is shown, from a panorama, one camera or a ring."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.camera import Panorama, Pinhole
from xview_localizer.matchers.learned.views import VirtualCamera, render
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.sensors.frame import View

Shown = tuple[VirtualCamera, Tensor]
_MULTIPLE_PX = 32


def network_views(views: Sequence[View], settings: Settings, device: torch.device) -> list[Shown]:
    first = views[0]
    # Weights trained with the release's merge know only three views from one spot.
    if isinstance(first.camera, Panorama) or (settings.merge == "release" and len(views) > 1):
        lens, count = square_lens(settings), math.ceil(360 / settings.view_deg)
        split = (VirtualCamera.at(first, lens, math.tau * k / count) for k in range(count))
        return [(virtual, render(views, virtual, device)) for virtual in split]
    return [rescaled(view, device, settings.focal_px, settings.view_px) for view in views]


def square_lens(settings: Settings) -> Pinhole:
    side, focal_px = settings.view_px, settings.focal_px
    return Pinhole(side, side, focal_px, focal_px, (side - 1) / 2, (side - 1) / 2)


def rescaled(
    view: View,
    device: torch.device,
    focal_px: float,
    largest_px: int,
    multiple_px: int = _MULTIPLE_PX,
) -> Shown:
    """Levelled, undistorted, and padded with black."""
    assert isinstance(view.camera, Pinhole)
    drawn, told = rescaled_lens(view.camera, focal_px, largest_px, multiple_px)
    image = render([view], VirtualCamera.at(view, drawn), device)
    padding = 0, told.width - drawn.width, 0, told.height - drawn.height
    return VirtualCamera.at(view, told), functional.pad(image, padding)


def rescaled_lens(
    real: Pinhole, focal_px: float, largest_px: int, multiple_px: int = _MULTIPLE_PX
) -> tuple[Pinhole, Pinhole]:
    """At a focal length and cropped about its axis; and that, padded, as the network is told it."""
    scale, drawn = focal_px / real.fx, replace(real, distortion=(), fisheye=False)
    drawn = drawn.resized(round(real.width * scale), round(real.height * scale))
    width, height = min(drawn.width, largest_px), min(drawn.height, largest_px)
    left = min(max(round(drawn.cx - width / 2), 0), drawn.width - width)
    top = min(max(round(drawn.cy - height / 2), 0), drawn.height - height)
    drawn = replace(drawn, width=width, height=height, cx=drawn.cx - left, cy=drawn.cy - top)
    right, bottom = -width % multiple_px, -height % multiple_px
    # As in training, the network is told the scale that was asked for, before the size's rounding.
    cx, cy = (real.cx + 0.5) * scale - 0.5 - left, (real.cy + 0.5) * scale - 0.5 - top
    return drawn, Pinhole(width + right, height + bottom, focal_px, real.fy * scale, cx, cy)
