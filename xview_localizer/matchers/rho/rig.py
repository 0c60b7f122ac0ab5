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
    lens = replace(view.camera, distortion=(), fisheye=False)
    scale = focal_px / lens.fx
    lens = lens.resized(round(lens.width * scale), round(lens.height * scale))
    width, height = min(lens.width, largest_px), min(lens.height, largest_px)
    left = min(max(round(lens.cx - width / 2), 0), lens.width - width)
    top = min(max(round(lens.cy - height / 2), 0), lens.height - height)
    lens = replace(lens, width=width, height=height, cx=lens.cx - left, cy=lens.cy - top)
    right, bottom = -width % multiple_px, -height % multiple_px
    image = functional.pad(render([view], VirtualCamera.at(view, lens))[0], (0, right, 0, bottom))
    return VirtualCamera.at(view, replace(lens, width=width + right, height=height + bottom)), image
