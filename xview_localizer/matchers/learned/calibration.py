"""What a model's score is worth, as measured at the end of its training."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from xview_localizer.config import Group

MAX_EVIDENCE = 5.0
ACCEPTED_EVIDENCE = 2.0  # for one frame alone; the tracker can use less


class Scored(NamedTuple):
    score: float
    reach_m: float = 0.0  # how far off the points that voted are, on average


class Worth(Group):
    """Of the scores of frames that see about equally far."""

    reach_m: NonNegativeFloat
    even_score: float  # as likely at the true pose as at the best pose on another place's map
    nats_per_score: NonNegativeFloat

    @classmethod
    def of(cls, true: Sequence[Scored], wrong: Sequence[Scored]) -> "Worth":
        """The likelihood ratio of two Gaussians that are equally wide."""
        (high, reach_m), (low, _) = np.mean(true, 0), np.mean(wrong, 0)
        variance = (np.var(true, 0)[0] + np.var(wrong, 0)[0]) / 2 + 1e-9
        nats = max(high - low, 0) / variance
        return cls(reach_m=reach_m, even_score=(high + low) / 2, nats_per_score=nats)


class Calibration(Group):
    """A patch of near road scores well on any road, so a short view has to score more."""

    by_reach: tuple[Worth, ...] = Field(min_length=1)  # from the shortest

    def evidence(self, score: float, reach_m: float = math.inf) -> float:
        reaches_m = [each.reach_m for each in self.by_reach]
        even = np.interp(reach_m, reaches_m, [each.even_score for each in self.by_reach])
        nats = [0, *(each.nats_per_score for each in self.by_reach)]
        # Much short of anything that was measured, a score is worth nothing.
        return float(np.interp(reach_m, [0.7 * reaches_m[0], *reaches_m], nats) * (score - even))
