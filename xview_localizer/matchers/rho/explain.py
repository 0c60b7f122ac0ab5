"""Which cells of the bird's-eye views spoke for a pose, and where the pictures show them."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.camera import Pinhole
from xview_localizer.geometry.pose import Pose2
from xview_localizer.match import Correspondences
from xview_localizer.matchers.learned.sampling import sample, to_bytes
from xview_localizer.matchers.rho.peaks import Summary
from xview_localizer.matchers.rho.rig import Shown
from xview_localizer.matchers.rho.templates import Bev
from xview_localizer.matchers.rho.tiles import Encoded

_CELLS = 400


class Explanation(NamedTuple):
    """The cells that moved the best score most."""

    # With the first view rightmost, since each of a panorama's looks left of the one before.
    picture: Tensor
    places_m: Tensor  # ahead + i left of the first camera
    image_px: Tensor
    votes: Tensor


def explanation(
    shown: Sequence[Shown],
    bevs: Sequence[Bev],
    image_rows: Sequence[Tensor],
    encoded: Encoded,
    summary: Summary,
) -> Explanation:
    height, scale_m = max(image.shape[2] for _, image in shown), encoded.tile.metres_per_pixel
    padded = [functional.pad(image, (0, 0, 0, height - image.shape[2])) for _, image in shown]
    picture, places, pixels = to_bytes(torch.cat(padded[::-1], 3)), [], []
    (rows, columns), left_px = bevs[0].valid.shape[2:], picture.shape[1]
    ahead = torch.arange(rows, 0, -1, device=picture.device)[:, None]
    right = torch.arange(columns, device=picture.device) - columns // 2
    for (virtual, _), bev, image_row in zip(shown, bevs, image_rows, strict=True):
        lens, (x_m, y_m, yaw_rad) = virtual.camera, bev.pose
        left_px -= lens.width
        assert isinstance(lens, Pinhole)
        places.append((ahead - 1j * right) * cmath.rect(scale_m, yaw_rad) + complex(x_m, y_m))
        pixels.append(
            torch.stack([left_px + lens.cx + lens.fx * right / ahead, image_row[0, 0]], -1)
        )
    places_m, image_px = torch.cat(places).flatten(), torch.cat(pixels).flatten(0, 1)

    step, row, column = summary.cells[0]
    shift = complex(*encoded.tile.pixels(summary.tile.points_m(np.zeros(2))))
    east_south = (places_m * (1j * (math.pi / 2 - math.tau * step / summary.bins)).exp()).conj()
    at_px = torch.view_as_real(east_south / scale_m + column + 1j * row + shift)
    there = sample(encoded.features[None], at_px[None, None])[0, :, 0]
    votes = (there * torch.cat([bev.weighted[0].flatten(1) for bev in bevs], 1)).sum(0)
    loudest = votes.abs().topk(min(_CELLS, len(votes))).indices
    return Explanation(picture, places_m[loudest], image_px[loudest], votes[loudest])


def correspondences(
    why: Explanation, base_from_camera: Pose2, map_from_base: Pose2
) -> Correspondences:
    """Inliers are the cells that raised the score."""
    voted = why.votes != 0
    cells_m = base_from_camera.apply(torch.view_as_real(why.places_m[voted]).numpy())
    inlier, image_px = (why.votes[voted] > 0).numpy(), why.image_px[voted].numpy()
    return Correspondences(cells_m, map_from_base.apply(cells_m), inlier, image_px)
