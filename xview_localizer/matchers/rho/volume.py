"""Scores over (heading, row, column) of a tile. Bin k of K is 360 k / K clockwise from north."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.correlation import correlate_turning
from xview_localizer.geometry.pose import Pose2, wrap
from xview_localizer.geometry.tile import Tile, crop
from xview_localizer.matchers.rho.templates import Templates

# Of the planes that are worked on at once. A CPU is fastest on what fits in its cache.
_BATCH_PX = {"cpu": 500_000, "cuda": 8_000_000}


class Volume(NamedTuple):
    tile: Tile
    log_p: Tensor  # at every heading, and minus infinity where the camera cannot be
    mean_log_p: Tensor  # of a cell of the whole tile that was scored, on the same scale


def match_scores(templates: Templates, features: Tensor, steps: Sequence[int], bins: int) -> Tensor:
    """Exhaustive matching, with a plane for each of these heading bins."""
    raster = functional.pad(features, (templates.half_px,) * 4, "replicate")
    headings_rad = torch.arange(bins, dtype=torch.float64, device=raster.device) * math.tau / bins

    def templates_at(firsts: list[int]) -> Tensor:
        drawn, counts = templates.at(headings_rad[firsts])
        return drawn / counts.clamp(min=1)[:, None, None, None]

    scores = features.new_empty(len(steps), *features.shape[1:])
    places = {step: place for place, step in enumerate(steps)}
    batch = _batch(raster)
    # With rows running south, the correlation's quarter turns are clockwise, as these bins are.
    for done, planes in correlate_turning(lambda _: raster, templates_at, steps, bins // 4, batch):
        scores[[places[step] for step in done]] = planes
    return scores


def log_total(scores: Tensor) -> Tensor:
    """Over the whole volume, in two steps to keep float32's sums short."""
    return _by_heading(torch.split(scores, _batch(scores))).logsumexp(0)


def _by_heading(batches: Iterable[Tensor]) -> Tensor:
    return torch.cat([planes.logsumexp((1, 2)) for planes in batches])


def _batch(planes: Tensor) -> int:
    return max(_BATCH_PX[planes.device.type] // planes[0].numel(), 1)


def fused(merged: Tensor, first_view: Tensor, alpha: float, beta: float) -> Tensor:
    """RHO's fusion: the merged view's position sharpens one view, whose heading sharpens it.

    The paper's log-softmaxes only add constants, which the last one takes away again.
    """
    batch = _batch(merged)
    position = reduce(torch.logaddexp, (part.logsumexp(0) for part in torch.split(merged, batch)))
    guided = (part.lerp(position, alpha) for part in torch.split(first_view, batch))
    return merged.lerp(_by_heading(guided)[:, None, None], beta)


def steps_within(bins: int, heading_rad: float, range_rad: float) -> list[int]:
    """By the bins' upper half-steps, as the authors' evaluation has it."""
    apart_rad = wrap(math.tau * (np.arange(bins) + 0.5) / bins - heading_rad)
    return [int(step) for step in np.flatnonzero(np.abs(apart_rad) < range_rad)]


def within(
    scores: Tensor, steps: list[int], bins: int, tile: Tile, centre: Pose2, radius_m: float
) -> Volume:
    """The part of a tile's scores that lies within a circle. The rest still count against it."""
    part, square = crop(tile, centre, 2 * math.ceil(radius_m / tile.metres_per_pixel) + 2)
    grid_m = part.points_m(np.indices(part.image.shape[:2])[::-1].transpose(1, 2, 0))
    inside = torch.tensor(np.linalg.norm(grid_m - centre.xy, axis=-1) <= radius_m)
    log_p, total = log_probabilities(scores[(..., *square)], inside.to(scores.device), steps, bins)
    return Volume(part, log_p, log_total(scores) - math.log(scores.numel()) - total)


def log_probabilities(
    scores: Tensor, positions: Tensor, steps: list[int], bins: int
) -> tuple[Tensor, Tensor]:
    """A volume with every heading, and what was taken from the scores to make it sum to one.

    `scores` has a plane for each of `steps`, or for every bin.
    """
    scores = scores if len(scores) == len(steps) else scores[steps]
    allowed = scores.masked_fill(~positions, -math.inf)
    log_p, total = scores.new_full((bins, *scores.shape[1:]), -math.inf), log_total(allowed)
    log_p[steps] = allowed - total
    return log_p, total


def negative_log_likelihood(log_p: Tensor, column: float, row: float, heading_rad: float) -> Tensor:
    """The training loss: trilinear at the true pose, and circular in heading."""
    at = torch.tensor([heading_rad / math.tau * len(log_p), row, column])
    corners = at.floor().long() + torch.cartesian_prod(*[torch.arange(2)] * 3)
    weights = (1 - (corners - at).abs()).prod(1)
    k, v, u = corners[weights > 0].T
    return -(weights[weights > 0] * log_p[k % len(log_p), v, u]).sum()
