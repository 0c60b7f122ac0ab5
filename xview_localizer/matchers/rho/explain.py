"""Which cells of the bird's-eye views spoke for a pose, and where the pictures show them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.maps.imagery import Tile
from xview_localizer.match import Correspondences
from xview_localizer.matchers.learned.sampling import sample, to_bytes
from xview_localizer.matchers.rho.rig import Shown
from xview_localizer.matchers.rho.templates import Bev

_CELLS = 400


def side_by_side(shown: Sequence[Shown]) -> Array:
    """With the first view rightmost, since each of a panorama's looks left of the one before."""
    height = max(image.shape[2] for _, image in shown)
    return np.hstack(
        [
            to_bytes(functional.pad(image, (0, 0, 0, height - image.shape[2])))
            for _, image in reversed(shown)
        ]
    )


def correspondences(
    shown: Sequence[Shown],
    bevs: Sequence[Bev],
    image_rows: Sequence[Tensor],
    map_from_base: Pose2,
    map_features: Tensor,
    tile: Tile,
) -> Correspondences:
    """The cells that moved the score most. Inliers are those that raised it."""
    base_m, image_px, votes = [], [], []
    left_px = sum(virtual.camera.width for virtual, _ in shown)
    for (virtual, _), bev, rows in zip(shown, bevs, image_rows, strict=True):
        left_px -= virtual.camera.width
        (row, column), (height, width) = np.nonzero(bev.valid[0, 0].numpy()), bev.valid.shape[2:]
        ahead_m, right_m = np.array([height - row, column - width // 2]) * tile.metres_per_pixel
        base_m.append(virtual.pose.apply(np.c_[ahead_m, -right_m]))
        across_px = virtual.camera.project(np.c_[right_m, 0 * row, ahead_m])[:, 0]
        image_px.append(np.c_[left_px + across_px, rows[0, 0, row, column]])
        at_px = torch.tensor(tile.pixels(map_from_base.apply(base_m[-1])), dtype=torch.float32)
        there = sample(map_features[None], at_px[None, None])[0, :, 0]
        votes.append((there * bev.weighted[0][:, row, column]).sum(0).numpy())
    vote = np.concatenate(votes)
    loudest = np.argsort(-np.abs(vote), kind="stable")[:_CELLS]
    cells_m = np.concatenate(base_m)[loudest]
    return Correspondences(
        cells_m, map_from_base.apply(cells_m), vote[loudest] > 0, np.concatenate(image_px)[loudest]
    )
