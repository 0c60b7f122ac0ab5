"""Scale-aware Procrustes on complex points, alone and inside RANSAC."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

INLIER_M = 2.5
_SCORING_M = 5.0
_ROUNDS, _POOL, _HYPOTHESES, _REFINEMENTS = 20, 8192, 100, 4


class Similarity(NamedTuple):
    """aerial = factor * ground + shift. The factor's size is the scale; its angle, the heading."""

    factor: Tensor
    shift: Tensor

    def errors_m(self, ground: Tensor, aerial: Tensor) -> Tensor:
        miss = self.factor[..., None] * ground + self.shift[..., None] - aerial
        return (miss.real**2 + miss.imag**2 + 1e-6).sqrt()

    def soft_count(self, ground: Tensor, aerial: Tensor, within_m: float) -> Tensor:
        return torch.sigmoid(5 * (1 - self.errors_m(ground, aerial) / within_m)).sum(-1)


class Pairs(NamedTuple):
    aerial_cell: Tensor
    ground_cell: Tensor
    weight: Tensor


def procrustes(ground: Tensor, aerial: Tensor, weight: Tensor) -> Similarity:
    """In closed form over the last axis. It is NaN if the ground points are all one."""
    weight = weight / weight.sum(-1, keepdim=True)
    ground_mean, aerial_mean = (
        (weight * points).sum(-1, keepdim=True) for points in (ground, aerial)
    )
    spread = ground - ground_mean
    factor = (weight * spread.conj() * (aerial - aerial_mean)).sum(-1) / (
        weight * spread.abs() ** 2
    ).sum(-1)
    return Similarity(factor, aerial_mean[..., 0] - factor * ground_mean[..., 0])


class PairDrawer:
    """Draws pairs in proportion to their probability, without replacement."""

    def __init__(self, probabilities: Tensor, rng: np.random.Generator) -> None:
        self._probabilities, self.rng = probabilities, rng
        flat = probabilities.detach().numpy().ravel()
        # Together these hold under a ten-thousandth of the whole, and usually most of the entries.
        self._likely = np.flatnonzero(flat > 1e-4 * flat.mean())
        self._share = flat[self._likely].astype(float)
        self._share /= self._share.sum() or 1

    def __len__(self) -> int:
        return len(self._likely)

    def draw(self, count: int) -> Pairs:
        drawn = self.rng.choice(self._likely, min(count, len(self)), False, self._share)
        aerial_cell, ground_cell = torch.tensor(
            np.array(np.divmod(drawn, self._probabilities.shape[1]))
        )
        return Pairs(
            aerial_cell, ground_cell, self._probabilities[aerial_cell, ground_cell].double()
        )


def weighted_fit(drawer: PairDrawer, ground: Tensor, aerial: Tensor) -> tuple[Similarity, Pairs]:
    pairs = drawer.draw(1024)
    return procrustes(ground[pairs.ground_cell], aerial[pairs.aerial_cell], pairs.weight), pairs


def ransac(drawer: PairDrawer, ground: Tensor, aerial: Tensor) -> tuple[Similarity, Pairs]:
    """The best of many three-pair fits, refitted to its inliers, and the pool that it came from."""
    rounds = []
    for _ in range(_ROUNDS):
        pool = drawer.draw(_POOL)
        g, a = ground[pool.ground_cell], aerial[pool.aerial_cell]
        # The largest of log weight plus Gumbel noise are a draw without replacement.
        noise = torch.tensor(drawer.rng.gumbel(size=(_HYPOTHESES, len(g))))
        three = (pool.weight.log() + noise).topk(3).indices
        fits = procrustes(g[three], a[three], torch.ones(3))
        support = fits.soft_count(g, a, _SCORING_M)
        best = torch.where(_spans_plane(g[three]) & _spans_plane(a[three]), support, -1).max(0)
        rounds.append(
            (float(best.values), Similarity(*(part[best.indices] for part in fits)), pool)
        )
    _, fit, pool = max(rounds, key=lambda each: each[0])
    g, a, most = ground[pool.ground_cell], aerial[pool.aerial_cell], 3
    for _ in range(_REFINEMENTS):
        inlier = fit.errors_m(g, a) <= INLIER_M
        if inlier.sum() <= most:
            break
        fit, most = procrustes(g, a, inlier.double()), int(inlier.sum())
    return fit, pool


def _spans_plane(triangles: Tensor) -> Tensor:
    """Judged by angle, so that the unit of depth does not matter."""
    corner = (triangles[..., 1] - triangles[..., 0]) * (
        triangles[..., 2] - triangles[..., 0]
    ).conj()
    return corner.imag.abs() > 1e-6 * corner.abs()
