"""Where Loc²'s cells lie, and how likely each pair of them is to match.

Points are complex, x + iy, in the authors' frames. Aerial: from the tile's middle, x down and y
right. Ground: from the camera, x backward and y right. The grids run from edge to edge rather than
through the cells' centres, because the weights were trained so.
"""

import math

import torch
from torch import Tensor

from xview_localizer.geometry.camera import Camera, Panorama
from xview_localizer.matchers.loc2.settings import PATCH_PX

_TEMPERATURE = 0.1


def aerial_points(cells: int, side_m: float, device: torch.device | None = None) -> Tensor:
    axis_m = torch.linspace(-side_m / 2, side_m / 2, cells, dtype=torch.float64, device=device)
    return torch.complex(*torch.meshgrid(axis_m, axis_m, indexing="ij")).flatten()


def lift(depth: Tensor, camera: Camera, max_depth: float) -> tuple[Tensor, Tensor]:
    """Ground points from the (rows, columns) depth of each cell, and which of them are valid."""
    valid, depth = depth < max_depth, depth.nan_to_num(max_depth).clamp(max=max_depth)
    down, across = (
        torch.linspace(0, 1, size, dtype=torch.float64, device=depth.device) for size in depth.shape
    )
    if isinstance(camera, Panorama):
        direction = (math.pi * down).sin()[:, None] * (-1j * math.tau * across).exp()
    else:
        direction = 1j * (across * depth.shape[1] * PATCH_PX - camera.cx) / camera.fx - 1
    return (depth * direction).flatten(), valid.flatten()


def pair_scores(aerial: Tensor, ground: Tensor, valid: Tensor) -> Tensor:
    """(aerial cells, ground cells), from (C, rows, columns) descriptors."""
    return (aerial.flatten(1).T @ ground.flatten(1) / _TEMPERATURE).masked_fill(~valid, -math.inf)


def pair_probabilities(scores: Tensor, dustbin: Tensor) -> Tensor:
    """The dual softmax with a dustbin. Scores are at most 10, so exp is safe."""
    odds, spare = scores.exp(), dustbin.exp()
    return odds / (spare + odds.sum(1, keepdim=True)) * (odds / (spare + odds.sum(0, keepdim=True)))
