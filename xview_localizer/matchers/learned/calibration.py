"""What a model's score is worth, as measured at the end of its training."""

from collections.abc import Sequence

import numpy as np
from pydantic import NonNegativeFloat

from xview_localizer.config import Group

MAX_EVIDENCE = 5.0
ACCEPTED_EVIDENCE = 2.0  # for one frame alone; the tracker can use less


class Calibration(Group):
    even_score: float  # as likely at the true pose as at the best pose on another place's map
    nats_per_score: NonNegativeFloat

    @classmethod
    def of(cls, true_scores: Sequence[float], wrong_scores: Sequence[float]) -> "Calibration":
        """The likelihood ratio of two Gaussians that are equally wide."""
        true, wrong = np.mean(true_scores), np.mean(wrong_scores)
        variance = (np.var(true_scores) + np.var(wrong_scores)) / 2 + 1e-9
        return cls(even_score=(true + wrong) / 2, nats_per_score=max(true - wrong, 0) / variance)

    def evidence(self, score: float) -> float:
        return self.nats_per_score * (score - self.even_score)
