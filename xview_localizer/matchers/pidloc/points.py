"""The points at which the two images are compared."""

import numpy as np
from torch import Tensor

from xview_localizer.geometry.camera import in_picture, pixel_grid
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.learned.depth import DepthSource, unhidden
from xview_localizer.matchers.learned.views import VirtualCamera, seen
from xview_localizer.matchers.pidloc.settings import Settings
from xview_localizer.sensors.frame import Frame

_VOXEL_M, _DEPTH_STEP_PX, _HIDING_PX = 0.5, 4, 8


def choose_points(
    frame: Frame,
    virtual: VirtualCamera,
    image: Tensor,
    depth: DepthSource,
    settings: Settings,
) -> tuple[Array, Array]:
    """(N, 2) places ahead and left of the camera, and their pixels; spread out, and from the left.

    The estimator mixes points by their rank, so the order has to mean the same in every frame.
    """
    camera = virtual.camera
    if depth.kind == "lidar":
        optical_m = virtual.to_optical(frame.points_m)
    else:
        rays = camera.rays(pixel_grid(camera, _DEPTH_STEP_PX))
        depth_m = depth.at(frame, virtual, image, _DEPTH_STEP_PX).cpu().numpy()
        optical_m = (rays * depth_m[..., None]).reshape(-1, 3)
    optical_m = optical_m[optical_m[:, 2] > 0]
    optical_m = optical_m[np.hypot(optical_m[:, 0], optical_m[:, 2]) < settings.max_range_m]
    pixels = camera.project(optical_m)
    kept = np.flatnonzero(in_picture(camera, pixels))
    kept = kept[unhidden(pixels[kept] / _HIDING_PX, optical_m[kept, 2])]
    kept = kept[seen(frame.views, virtual, pixels[kept])]
    voxels = np.floor(optical_m[kept] / _VOXEL_M) @ (1 << 32, 1 << 16, 1)
    kept = kept[np.unique(voxels, return_index=True)[1]]
    kept = kept[np.argsort(pixels[kept, 0], kind="stable")]
    kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), settings.points)).round().astype(int)]
    return np.c_[optical_m[kept, 2], -optical_m[kept, 0]], pixels[kept]
