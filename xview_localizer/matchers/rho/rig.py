"""The level pinhole views that the network is shown, from a panorama, one camera or a ring."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.camera import Panorama, Pinhole
from xview_localizer.matchers.learned.views import VirtualCamera, render
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.sensors.frame import View

Shown = tuple[VirtualCamera, Tensor]


def network_views(views: Sequence[View], settings: Settings) -> list[Shown]:
    side, first = settings.view_px, views[0]
    focal_px = side / 2 / math.tan(math.radians(settings.view_deg / 2))
    # Weights trained with the release's merge know only three views from one spot.
    if isinstance(first.camera, Panorama) or (settings.merge == "release" and len(views) > 1):
        lens = Pinhole(side, side, focal_px, focal_px, (side - 1) / 2, (side - 1) / 2)
        count = math.ceil(360 / settings.view_deg)
        split = (VirtualCamera.at(first, lens, math.tau * k / count) for k in range(count))
        return [(virtual, render(views, virtual)[0]) for virtual in split]
    return [rescaled(view, focal_px, side) for view in views]


def rescaled(view: View, focal_px: float, largest_px: int, multiple_px: int = 32) -> Shown:
    """Levelled and undistorted at a focal length, cropped about its axis, and padded with black."""
    assert isinstance(view.camera, Pinhole)
    real, scale = view.camera, focal_px / view.camera.fx
    drawn = replace(real, distortion=(), fisheye=False)
    drawn = drawn.resized(round(real.width * scale), round(real.height * scale))
    width, height = min(drawn.width, largest_px), min(drawn.height, largest_px)
    left = min(max(round(drawn.cx - width / 2), 0), drawn.width - width)
    top = min(max(round(drawn.cy - height / 2), 0), drawn.height - height)
    drawn = replace(drawn, width=width, height=height, cx=drawn.cx - left, cy=drawn.cy - top)
    right, bottom = -width % multiple_px, -height % multiple_px
    image = functional.pad(render([view], VirtualCamera.at(view, drawn))[0], (0, right, 0, bottom))
    # As in training, the network is told the scale that was asked for, before the size's rounding.
    cx, cy = (real.cx + 0.5) * scale - 0.5 - left, (real.cy + 0.5) * scale - 0.5 - top
    told = Pinhole(width + right, height + bottom, focal_px, real.fy * scale, cx, cy)
    return VirtualCamera.at(view, told), image
