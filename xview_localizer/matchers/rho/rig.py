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


def network_views(
    views: Sequence[View], settings: Settings, device: torch.device, turn_rad: float = 0.0
) -> list[Shown]:
    """`turn_rad` is where the first part of a panorama looks."""
    first = views[0]
    # Weights trained with the release's merge know only three views from one spot.
    if isinstance(first.camera, Panorama) or (settings.merge == "release" and len(views) > 1):
        lens, count = settings.lens, math.ceil(360 / settings.view_deg)
        split = (
            VirtualCamera.at(first, lens, turn_rad + math.tau * k / count) for k in range(count)
        )
        return [(virtual, render(views, virtual, device)) for virtual in split]
    limits = settings.focal_px, settings.largest_px, settings.multiple_px
    return [rescaled(view, device, *limits) for view in views]


def rescaled(
    view: View,
    device: torch.device,
    focal_px: float,
    largest_px: tuple[int, int],
    multiple_px: int,
) -> Shown:
    """Levelled, undistorted, and padded with black."""
    assert isinstance(view.camera, Pinhole)
    drawn, told = rescaled_lens(view.camera, focal_px, largest_px, multiple_px)
    image = render([view], VirtualCamera.at(view, drawn), device)
    padding = 0, told.width - drawn.width, 0, told.height - drawn.height
    return VirtualCamera.at(view, told), functional.pad(image, padding)


def rescaled_lens(
    real: Pinhole, focal_px: float, largest_px: tuple[int, int], multiple_px: int
) -> tuple[Pinhole, Pinhole]:
    """At a focal length and cropped about its axis; and that, padded, as the network is told it."""
    scale, drawn = focal_px / real.fx, replace(real, distortion=(), fisheye=False)
    drawn = drawn.resized(round(real.width * scale), round(real.height * scale))
    width, height = min(drawn.width, largest_px[0]), min(drawn.height, largest_px[1])
    left = min(max(round(drawn.cx - width / 2), 0), drawn.width - width)
    top = min(max(round(drawn.cy - height / 2), 0), drawn.height - height)
    drawn = replace(drawn, width=width, height=height, cx=drawn.cx - left, cy=drawn.cy - top)
    right, bottom = -width % multiple_px, -height % multiple_px
    # As in training, the network is told the scale that was asked for, before the size's rounding.
    cx, cy = (real.cx + 0.5) * scale - 0.5 - left, (real.cy + 0.5) * scale - 0.5 - top
    return drawn, Pinhole(width + right, height + bottom, focal_px, real.fy * scale, cx, cy)
