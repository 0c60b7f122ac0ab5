"""Scale-aware Procrustes on complex points, alone and inside RANSAC.

Nothing here branches on a value, so a GPU never has to wait for the CPU.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

INLIER_M = 2.5
_SCORING_M = 5.0
_PAIRS, _POOL = 1024, 8192
_ROUNDS, _HYPOTHESES, _REFINEMENTS = 20, 100, 4


class Similarity(NamedTuple):
    """aerial = factor * ground + shift. The factor's size is the scale; its angle, the heading."""

    factor: Tensor
    shift: Tensor

    def errors_m(self, ground: Tensor, aerial: Tensor) -> Tensor:
        miss = self.factor[..., None] * ground + self.shift[..., None] - aerial
        return (miss.real**2 + miss.imag**2 + 1e-6).sqrt()

    def support(self, ground: Tensor, aerial: Tensor, within_m: float) -> Tensor:
        """How much each pair counts as an inlier, from 0 to 1."""
        return torch.sigmoid(5 - 5 / within_m * self.errors_m(ground, aerial))


class Pairs(NamedTuple):
    aerial_cell: Tensor
    ground_cell: Tensor
    weight: Tensor


def procrustes(ground: Tensor, aerial: Tensor, weight: Tensor, scaled: bool = True) -> Similarity:
    """In closed form over the last axis. It is NaN if the ground points are all one."""
    weight = weight / weight.sum(-1, keepdim=True)
    ground_mean, aerial_mean = (
        (weight * points).sum(-1, keepdim=True) for points in (ground, aerial)
    )
    spread = ground - ground_mean
    factor = (weight * spread.conj() * (aerial - aerial_mean)).sum(-1) / (
        weight * spread.abs() ** 2
    ).sum(-1)
    factor = factor if scaled else factor / factor.abs()
    return Similarity(factor, aerial_mean[..., 0] - factor * ground_mean[..., 0])


def draw_pairs(probabilities: Tensor, count: int) -> Pairs:
    """In proportion to their probability, without replacement. One with no weight is no pair.

    The largest of probability times `_luck` are such a draw. As each pair's luck is fixed, every
    back end draws the same ones, but for a few that lie at the very edge.
    """
    flat, ground_cells = probabilities.flatten(), probabilities.shape[1]
    drawn = (flat * _luck(len(flat), flat.device)).topk(min(count, len(flat))).indices
    # The rest together hold under a ten-thousandth of the whole.
    weight = flat[drawn].double() * (flat[drawn] > 1e-4 * flat.mean())
    return Pairs(drawn // ground_cells, drawn % ground_cells, weight)


def weighted_fit(
    probabilities: Tensor, ground: Tensor, aerial: Tensor, scaled: bool = True
) -> tuple[Similarity, Pairs]:
    pairs = draw_pairs(probabilities, _PAIRS)
    return procrustes(
        ground[pairs.ground_cell], aerial[pairs.aerial_cell], pairs.weight, scaled
    ), pairs


def ransac(
    probabilities: Tensor, ground: Tensor, aerial: Tensor, scaled: bool = True
) -> tuple[Similarity, Pairs]:
    """The best of many three-pair fits, refitted to its inliers, and the pool that it came from."""
    pool = draw_pairs(probabilities, _POOL)
    g, a, present = ground[pool.ground_cell], aerial[pool.aerial_cell], pool.weight > 0
    three = _triples(pool, probabilities.shape)
    fits = procrustes(g[three], a[three], present[three].double(), scaled)
    sound = present[three].all(1) & _spans_plane(g[three]) & _spans_plane(a[three])
    # Single precision is enough to rank them, and a CPU is fastest on what fits in its cache.
    batch, rough = len(three) if g.is_cuda else 32, (g.to(torch.complex64), a.to(torch.complex64))
    batches = zip(*(torch.split(part.to(torch.complex64), batch) for part in fits), strict=True)
    support = [(Similarity(*each).support(*rough, _SCORING_M) * present).sum(1) for each in batches]
    best = torch.where(sound, torch.cat(support), -1).argmax(0, keepdim=True)
    fit, most = (
        Similarity(*(part[best][0] for part in fits)),
        present.new_full((), 3, dtype=torch.long),
    )
    for _ in range(_REFINEMENTS):
        inlier = (fit.errors_m(g, a) <= INLIER_M) & present
        refit, grew = procrustes(g, a, inlier.double(), scaled), inlier.sum() > most
        fit = Similarity(*(torch.where(grew, *both) for both in zip(refit, fit, strict=True)))
        most = torch.maximum(most, inlier.sum())
    return fit, pool


def _triples(pool: Pairs, shape: torch.Size) -> Tensor:
    """(hypotheses, 3) places in the pool. Each round draws from it again, with other luck."""
    luck = _luck(shape.numel(), pool.weight.device)
    rounds = torch.arange(1, _ROUNDS + 1, device=luck.device)[:, None]
    at = pool.aerial_cell * shape[1] + pool.ground_cell + rounds * (len(luck) // (_ROUNDS + 1))
    count = 3 * min(_HYPOTHESES, len(pool.weight) // 3)
    return (pool.weight * luck[at % len(luck)]).topk(count).indices.reshape(-1, 3)


@cache
def _luck(count: int, device: torch.device) -> Tensor:
    waits = np.random.default_rng(0).standard_exponential(count)
    return torch.tensor(1 / waits, dtype=torch.float32, device=device)


def _spans_plane(triangles: Tensor) -> Tensor:
    """Judged by angle, so that the unit of depth does not matter."""
    corner = (triangles[..., 1] - triangles[..., 0]) * (
        triangles[..., 2] - triangles[..., 0]
    ).conj()
    return corner.imag.abs() > 1e-6 * corner.abs()
