"""Whether an engine gives the answers of its network in plain PyTorch, and how fast."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from xview_localizer.runtime.device import Run, fetch

_LEAST_SINGLE, _LEAST_REDUCED = 0.9999, 0.999
_TIMED_RUNS, _TIMING_S = 10, 0.3


class Verdict(NamedTuple):
    agreement: float
    time_ms: float
    real: bool  # whether the input came from a sensor or a map, and was not made up

    def passes(self, precision: str) -> bool:
        return self.agreement >= (_LEAST_SINGLE if precision == "fp32" else _LEAST_REDUCED)


def examine(run: Run, inputs: Sequence[Tensor], expected: Sequence[Tensor], real: bool) -> Verdict:
    run(*(torch.zeros_like(each) for each in inputs))  # so that a stale answer cannot pass
    results = fetch(run(*inputs))
    times_s: list[float] = []
    while len(times_s) < _TIMED_RUNS and sum(times_s) < _TIMING_S:
        start_s = time.perf_counter()
        run(*inputs)[0].flatten()[0].item()  # which waits for a GPU
        times_s.append(time.perf_counter() - start_s)
    worst = min(agreement(*pair) for pair in zip(results, expected, strict=True))
    return Verdict(worst, 1e3 * min(times_s), real)


def agreement(result: Tensor, expected: Tensor) -> float:
    """The mean cosine of the cells' features, or less if the sizes differ; zero if not finite.

    For vectors of unit length, the cosine is one minus half of the squared distance. That second
    form also judges outputs of one channel, and notices a wrong scale.
    """
    if result.shape != expected.shape or not result.isfinite().all():
        return 0.0
    apart, size = ((each**2).sum(dtype=torch.float64) for each in (result - expected, expected))
    found = 1 - float(apart / size) / 2 if apart else 1.0
    if expected.dim() == 4 and expected.shape[1] > 1:
        cosines = torch.cosine_similarity(result, expected, eps=1e-20)
        found = min(found, float(cosines.masked_fill((result == expected).all(1), 1).mean()))
    return max(found, 0.0) if math.isfinite(found) else 0.0
