"""Scores over (heading, row, column) of a tile. Bin k of K is 360 k / K clockwise from north."""

import math

import numpy as np
import torch
from torch import Tensor

from xview_localizer.geometry.correlation import correlate_turning
from xview_localizer.geometry.pose import Array, wrap
from xview_localizer.matchers.rho.templates import Templates


def match_scores(templates: Templates, map_features: Tensor, wanted: Tensor) -> Tensor:
    """Exhaustive matching at the headings that `wanted` marks; minus infinity at the others."""
    bins, first = len(wanted), templates(0.0)[0]
    margin = first.shape[-1] // 2
    raster = np.pad(map_features.numpy(), ((0, 0), (margin, margin), (margin, margin)), "edge")

    def template_at(step: int) -> Array:
        template, count = templates(math.tau * step / bins)
        return (template / max(count, 1)).numpy()

    scores = torch.full((bins, *map_features.shape[1:]), -math.inf)
    # With rows running south, the correlation's quarter turns are clockwise, as these bins are.
    steps = wanted.nonzero()[:, 0].tolist()
    for step, plane in correlate_turning(lambda _: raster, template_at, steps, bins // 4):
        scores.numpy()[step] = plane
    return scores


def normalised(scores: Tensor) -> Tensor:
    """The log-softmax over the whole volume, in two steps to keep float32's sums short."""
    return scores - scores.flatten(1).logsumexp(1).logsumexp(0)


def fused(merged: Tensor, first_view: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """RHO's fusion: the merged view's position sharpens one view, whose heading sharpens it."""
    merged = normalised(merged)
    guided = normalised((1 - alpha) * normalised(first_view) + alpha * merged.logsumexp(0))
    return normalised((1 - beta) * merged + beta * guided.logsumexp((1, 2), keepdim=True))


def heading_mask(bins: int, heading_rad: float, range_rad: float) -> Tensor:
    """By the bins' upper half-steps, as the authors' evaluation has it."""
    apart_rad = wrap(math.tau * (np.arange(bins) + 0.5) / bins - heading_rad)
    return torch.tensor(np.abs(apart_rad) < range_rad)


def log_probabilities(scores: Tensor, positions: Tensor, headings: Tensor) -> Tensor:
    return normalised(scores.masked_fill(~(positions & headings[:, None, None]), -math.inf))


def negative_log_likelihood(log_p: Tensor, column: float, row: float, heading_rad: float) -> Tensor:
    """The training loss: trilinear at the true pose, and circular in heading."""
    at = torch.tensor([heading_rad / math.tau * len(log_p), row, column])
    corners = at.floor().long() + torch.cartesian_prod(*[torch.arange(2)] * 3)
    weights = (1 - (corners - at).abs()).prod(1)
    k, v, u = corners[weights > 0].T
    return -(weights[weights > 0] * log_p[k % len(log_p), v, u]).sum()
