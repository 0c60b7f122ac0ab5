"""Which cells of the bird's-eye views spoke for a pose, and where the pictures show them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.pose import Pose2
from xview_localizer.maps.imagery import Tile
from xview_localizer.match import Correspondences
from xview_localizer.matchers.learned.sampling import sample, to_bytes
from xview_localizer.matchers.learned.views import VirtualCamera
from xview_localizer.matchers.rho.rig import Shown
from xview_localizer.matchers.rho.templates import Bev
from xview_localizer.matchers.rho.tiles import Encoded

_CELLS = 400


class Explanation(NamedTuple):
    # With the first view rightmost, since each of a panorama's looks left of the one before.
    picture: Tensor
    views: list[tuple[VirtualCamera, Bev, Tensor]]  # with the image row behind each cell
    tile: Tile
    map_features: Tensor


def explanation(
    shown: Sequence[Shown], bevs: Sequence[Bev], image_rows: Sequence[Tensor], encoded: Encoded
) -> Explanation:
    virtuals, images = zip(*shown, strict=True)
    height = max(image.shape[2] for image in images)
    padded = [functional.pad(image, (0, 0, 0, height - image.shape[2])) for image in images]
    views = list(zip(virtuals, bevs, image_rows, strict=True))
    return Explanation(to_bytes(torch.cat(padded[::-1], 3)), views, encoded.tile, encoded.features)


def correspondences(why: Explanation, map_from_base: Pose2) -> Correspondences:
    """The cells that moved the score most. Inliers are those that raised it."""
    base_m, image_px, votes, tile, left_px = [], [], [], why.tile, why.picture.shape[1]
    for virtual, bev, rows in why.views:
        left_px -= virtual.camera.width
        (row, column), (height, width) = np.nonzero(bev.valid[0, 0].numpy()), bev.valid.shape[2:]
        ahead_m, right_m = np.array([height - row, column - width // 2]) * tile.metres_per_pixel
        base_m.append(virtual.pose.apply(np.c_[ahead_m, -right_m]))
        across_px = virtual.camera.project(np.c_[right_m, 0 * row, ahead_m])[:, 0]
        image_px.append(np.c_[left_px + across_px, rows[0, 0, row, column]])
        at_px = torch.tensor(tile.pixels(map_from_base.apply(base_m[-1])), dtype=torch.float32)
        there = sample(why.map_features[None], at_px[None, None])[0, :, 0]
        votes.append((there * bev.weighted[0][:, row, column]).sum(0).numpy())
    vote = np.concatenate(votes)
    loudest = np.argsort(-np.abs(vote), kind="stable")[:_CELLS]
    cells_m = np.concatenate(base_m)[loudest]
    return Correspondences(
        cells_m, map_from_base.apply(cells_m), vote[loudest] > 0, np.concatenate(image_px)[loudest]
    )
