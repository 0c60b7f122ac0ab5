"""The baseline for the learned methods: fp32 PyTorch on the CPU, as plainly as it can be written.

It shares the product's preparation of images and its solvers, which flatters it.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.matchers.learned import matcher as learned
from xview_localizer.matchers.rho import volume
from xview_localizer.matchers.rho.templates import Templates


def take_over() -> None:
    """From now on, matchers keep no map features and transform all rotations at once."""
    patched: Any = learned, volume
    patched[0].lru_cache = lambda _: lambda describe: describe
    patched[1].match_scores = all_at_once


def all_at_once(
    templates: Templates, features: Tensor, steps: Sequence[int], bins: int, margin_px: int = 0
) -> Tensor:
    quarter, counts = templates.at(torch.arange(bins // 4, dtype=torch.float64) * math.tau / bins)
    quarter = quarter / counts.clamp(min=1)[:, None, None, None]
    kernels = torch.cat([quarter.rot90(-turns, (2, 3)) for turns in range(4)])
    raster = functional.pad(features, (templates.half_px,) * 4, "replicate")
    size = raster.shape[1:]
    spectra = torch.fft.rfft2(kernels, size).conj(), torch.fft.rfft2(raster)
    scores: Tensor = torch.fft.irfft2(torch.einsum("kchw,chw->khw", *spectra), size)
    return scores[list(steps), : features.shape[1], : features.shape[2]]
