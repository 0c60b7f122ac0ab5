"""Any camera or cameras, seen again through the level, undistorted one that a network expects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xview_localizer.geometry.camera import (
    BODY_FROM_OPTICAL,
    Camera,
    Panorama,
    Pinhole,
    in_picture,
    pixel_grid,
)
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.matchers.learned.sampling import resize, sample, to_tensor
from xview_localizer.sensors.frame import View

# The left colour camera of KITTI, on which the pinhole checkpoints were trained.
KITTI = Pinhole(1242, 375, 721.5377, 721.5377, 609.5593, 172.854)
_MAX_OVERSAMPLING = 4.0


class VirtualCamera(NamedTuple):
    camera: Camera
    pose: Pose2  # in the levelled base frame
    height_m: float

    @classmethod
    def at(cls, view: View, camera: Camera, turn_rad: float = 0.0) -> "VirtualCamera":
        return cls(camera, view.pose @ Pose2(yaw_rad=turn_rad), view.level_from_optical[2, 3])

    @property
    def level_from_optical(self) -> Array:
        transform = planar_transform(self.pose, self.height_m)
        transform[:3, :3] = transform[:3, :3] @ BODY_FROM_OPTICAL
        return transform

    def to_optical(self, points_m: Array) -> Array:
        transform = self.level_from_optical
        return np.asarray((points_m - transform[:3, 3]) @ transform[:3, :3])

    def rays_in(self, view: View, pixels: Array) -> Array:
        """Its rays through these pixels, in the optical frame of a real camera."""
        turn = view.level_from_optical[:3, :3].T @ self.level_from_optical[:3, :3]
        return np.asarray(self.camera.rays(pixels) @ turn.T.astype(np.float32))


def render(views: Sequence[View], virtual: VirtualCamera) -> tuple[Tensor, Array]:
    """A (1, 3, H, W) picture from 0 to 1, black where no camera looks, and where that is not.

    It is drawn at the real camera's resolution and then shrunk with antialiasing, as in training.
    Earlier views cover later ones, and the distance between cameras is ignored.
    """
    target, source = virtual.camera, views[0].camera
    across, down = np.clip([source.fx / target.fx, source.fy / target.fy], 1, _MAX_OVERSAMPLING)
    fine = virtual._replace(
        camera=target.resized(round(target.width * across), round(target.height * down))
    )
    grid = pixel_grid(fine.camera)
    picture, seen = _drawn(views[0], fine.rays_in(views[0], grid))
    for view in views[1:]:
        drawn, inside = _drawn(view, fine.rays_in(view, grid))
        picture, seen = torch.where(torch.tensor(inside & ~seen), drawn, picture), seen | inside
    covered = resize(
        torch.tensor(seen, dtype=torch.float32)[None, None], target.height, target.width
    )
    return resize(picture, target.height, target.width, antialias=True), covered[
        0, 0
    ].numpy() > 0.999


def _drawn(view: View, rays: Array) -> tuple[Tensor, Array]:
    """What a camera saw along each ray, and whether it looked that way."""
    camera, image = view.camera, to_tensor(view.image)
    pixels = camera.project(rays)
    inside = in_picture(camera, pixels)
    if isinstance(camera, Panorama):
        image, inside = (
            torch.cat([image[..., -1:], image, image[..., :1]], -1),
            np.ones_like(inside),
        )
        pixels = (pixels + np.array([1, 0])).clip(0, (camera.width + 1, camera.height - 1))
    finite = np.nan_to_num(pixels, nan=-2).clip(-2, 1e5)
    return sample(image, torch.tensor(finite, dtype=torch.float32)[None]), inside
