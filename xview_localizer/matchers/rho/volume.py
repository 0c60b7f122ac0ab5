"""Scores over (heading, row, column) of a tile. Bin k of K is 360 k / K clockwise from north."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.geometry.correlation import correlate_turning
from xview_localizer.geometry.pose import Pose2, wrap
from xview_localizer.geometry.tile import Tile, crop
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.matchers.rho.templates import (
    Bev,
    Templates,
    metric_templates,
    release_templates,
)

# Of the planes that are worked on at once. A CPU is fastest on what fits in its cache.
_BATCH_PX = {"cpu": 500_000, "cuda": 8_000_000}
_SURROUNDINGS_M = 32.0


class Volume(NamedTuple):
    tile: Tile
    log_p: Tensor  # at every heading, and minus infinity where the camera cannot be
    mean_log_p: Tensor  # of a cell of the whole tile that was scored, on the same scale
    surroundings: Callable[[Tensor, Tensor, Tensor], Tensor]  # as below, of cells of `log_p`


def rig_scores(
    bevs: Sequence[Bev],
    features: Tensor,
    steps: Sequence[int],
    bins: int,
    settings: Settings,
    fusion: tuple[Tensor, Tensor] | tuple[float, float],
    margin_px: int = 0,
) -> Tensor:
    """Before the map's prior. There is a plane for each of the steps, or else for every bin."""
    first = metric_templates(bevs[:1], settings)
    if len(bevs) == 1:
        return match_scores(first, features, steps, bins, margin_px)
    merge = release_templates if settings.merge == "release" else metric_templates
    # The authors fuse over every heading, whatever the prior. Our own weights need not pay for it.
    steps = steps if settings.merge == "summed" else range(bins)
    merged, alone = (
        match_scores(templates, features, steps, bins, margin_px)
        for templates in (merge(bevs, settings), first)
    )
    return fused(merged, alone, *fusion)


def match_scores(
    templates: Templates, features: Tensor, steps: Sequence[int], bins: int, margin_px: int = 0
) -> Tensor:
    """Exhaustive matching, with a plane for each of these heading bins, less its margin."""
    raster = functional.pad(features, (templates.half_px - margin_px,) * 4, "replicate")
    headings_rad = torch.arange(bins, dtype=torch.float64, device=raster.device) * math.tau / bins

    def templates_at(firsts: list[int]) -> Tensor:
        drawn, counts = templates.at(headings_rad[firsts])
        return drawn / counts.clamp(min=1)[:, None, None, None]

    scores = features.new_empty(len(steps), *(side - 2 * margin_px for side in features.shape[1:]))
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


def fused(
    merged: Tensor, first_view: Tensor, alpha: Tensor | float, beta: Tensor | float
) -> Tensor:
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

    def round_about(k: Tensor, v: Tensor, u: Tensor) -> Tensor:
        if len(scores) < bins:  # a heading that was not scored has no peak to ask about
            k = (k.new_tensor(steps) == k[..., None] % bins).long().argmax(-1)
        at = k % bins, v + square[0].start, u + square[1].start
        mean, deviation = surroundings(scores, *at, tile.metres_per_pixel).unbind(-1)
        return torch.stack([mean - total, deviation], -1)

    return Volume(part, log_p, log_total(scores) - math.log(scores.numel()) - total, round_about)


def surroundings(scores: Tensor, plane: Tensor, v: Tensor, u: Tensor, pixel_m: float) -> Tensor:
    """The mean and deviation of the scores round each cell, at its heading.

    How many deviations a peak stands out by is its prominence. On a wrong map that is much the same
    for any number of views, and fusion does not change it.
    """
    reach = round(_SURROUNDINGS_M / pixel_m)
    steps = torch.arange(-reach, reach + 1, max(reach // 16, 1), device=scores.device)
    rows, columns = ((at[..., None] + steps).clamp(0, scores.shape[1] - 1) for at in (v, u))
    around = scores[plane[..., None, None], rows[..., None], columns[..., None, :]].flatten(-2)
    return torch.stack([around.mean(-1), around.std(-1) + 1e-6], -1)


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
    return -(weights[weights > 0].to(log_p) * log_p[k % len(log_p), v, u]).sum()
