"""Modes of a volume of scores, between its cells."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.maps.imagery import Tile

_MODE_M, _MODE_RAD = 3.0, 0.1  # what counts as one mode, each way
_LEAST_ERROR = np.diag([0.7, 0.7, 0.015]) ** 2


class Peak(NamedTuple):
    cell: tuple[int, ...]  # heading, row and column
    map_from_camera: Pose2
    covariance: Array
    mass: float  # its share of the probability


def highest_cells(log_p: Tensor, tile: Tile, count: int) -> list[tuple[int, ...]]:
    """Best first, and each the best of its neighbourhood at any heading within a quarter turn."""
    quarters, heading = log_p.reshape(4, -1, *log_p.shape[1:]).max(1)
    reach = round(_MODE_M / tile.metres_per_pixel)
    highest = functional.max_pool2d(quarters, 2 * reach + 1, 1, reach)
    values, flat = quarters.masked_fill(quarters < highest, -math.inf).flatten().topk(count)
    cells = zip(*np.unravel_index(flat[values.isfinite()].numpy(), quarters.shape), strict=True)
    return [(int(q * len(log_p) // 4 + heading[q, v, u]), int(v), int(u)) for q, v, u in cells]


def cell_of(pose: Pose2, tile: Tile, bins: int) -> tuple[int, ...]:
    column, row = tile.pixels(pose.xy).round().astype(int).tolist()
    return round((math.pi / 2 - pose.yaw_rad) / math.tau * bins) % bins, row, column


def peak_near(log_p: Tensor, cell: tuple[int, ...], tile: Tile) -> Peak | None:
    """The top of a neighbourhood, or None if all of it is masked."""
    bins, volume, pixels = len(log_p), log_p.numpy(), int(_MODE_M / tile.metres_per_pixel)
    reach = max(int(_MODE_RAD / math.tau * bins), 1), pixels, pixels
    cells, values = _round_about(volume, np.array(cell), reach)
    if not np.isfinite(values.max()):
        return None
    top = cells[values.argmax()]

    # A turn is partly undone by a step sideways, so each heading gets its own best position first.
    summits, heights = zip(
        *(_summit(volume, top + np.array([k, 0, 0])) for k in (-1, 0, 1)), strict=True
    )
    turn, _ = _parabola(*heights)
    k, v, u = summits[1] + abs(turn) * (summits[2 if turn > 0 else 0] - summits[1])
    pose = Pose2.of(np.r_[tile.points_m(np.array([u, v])), math.pi / 2 - math.tau * k / bins])

    cells, values = _round_about(volume, top, reach)
    weight = np.exp(values - values.max())
    apart = (cells - top)[:, ::-1] * (
        tile.metres_per_pixel,
        -tile.metres_per_pixel,
        -math.tau / bins,
    )
    covariance = (apart.T * weight) @ apart / weight.sum() + _LEAST_ERROR
    return Peak(
        (int(top[0] % bins), int(top[1]), int(top[2])),
        pose,
        covariance,
        float(np.exp(values).sum()),
    )


def _round_about(volume: Array, centre: Array, reach: tuple[int, int, int]) -> tuple[Array, Array]:
    cells = centre + np.indices([2 * each + 1 for each in reach]).reshape(3, -1).T - reach
    k, v, u = cells.T
    inside = (np.minimum(v, u) >= 0) & (np.maximum(v, u) < volume.shape[1])
    return cells, np.where(inside, volume[k % len(volume), v * inside, u * inside], -np.inf)


def _summit(volume: Array, near: Array) -> tuple[Array, float]:
    """The best position at one heading, between cells, and the score there."""
    cells, values = _round_about(volume, near, (0, 2, 2))
    best = cells[values.argmax()]
    (down, rise_down), (across, rise_across) = (
        _parabola(*_round_about(volume, best, reach)[1].tolist())
        for reach in ((0, 1, 0), (0, 0, 1))
    )
    return best + np.array([0, down, across]), float(values.max()) + rise_down + rise_across


def _parabola(before: float, here: float, after: float) -> tuple[float, float]:
    """Where the top is, and how much higher than `here`."""
    if not -math.inf < before + after < 2 * here:
        return 0.0, 0.0
    shift = min(max((after - before) / (2 * (2 * here - before - after)), -1.0), 1.0)
    return shift, shift * (after - before) / 4
