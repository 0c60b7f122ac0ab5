"""Loc²'s training losses, for one frame. The true pose is a `Similarity` of scale 1."""

import math

import torch
from torch import Tensor

from xview_localizer.matchers.loc2.cells import aerial_points
from xview_localizer.matchers.loc2.solver import Pairs, Similarity

_PARTNER_M, _NEGATIVE_M = 71 / 41, 1.0


def virtual_correspondence_error(fit: Similarity, truth: Similarity) -> Tensor:
    """How far apart the two poses put a 5 m grid round the camera, without the fit's scale."""
    grid = aerial_points(10, 5.0, fit.shift.device)
    return ((fit.factor.sgn() - truth.factor) * grid + fit.shift - truth.shift).abs().mean()


def info_nce(
    scores: Tensor, pairs: Pairs, ground: Tensor, aerial: Tensor, truth: Similarity
) -> Tensor:
    """Each drawn cell should pick out its true partner among the other view's cells, both ways."""
    ground = truth.factor * ground + truth.shift
    valid = scores[0].isfinite()

    rows = torch.unique(pairs.aerial_cell)
    distance_m, partner = _apart_m(aerial[rows], ground).min(1)
    kept = (distance_m <= _PARTNER_M) & valid[partner]
    rows, partner = rows[kept], partner[kept]
    rivals = _apart_m(ground[partner], ground) > _NEGATIVE_M
    rivals[torch.arange(len(partner)), partner] = True
    by_aerial = scores[rows].masked_fill(~rivals, -math.inf).logsumexp(1) - scores[rows, partner]

    columns = torch.unique(pairs.ground_cell)
    distance_m, partner = _apart_m(ground[columns], aerial).min(1)
    kept = distance_m <= _PARTNER_M
    by_ground = scores[:, columns[kept]].logsumexp(0) - scores[partner[kept], columns[kept]]
    return (by_aerial.sum() / max(len(by_aerial), 1) + by_ground.sum() / max(len(by_ground), 1)) / 2


def _apart_m(some: Tensor, others: Tensor) -> Tensor:
    return torch.cdist(torch.view_as_real(some), torch.view_as_real(others))
