"""Scoring held-out frames on their own maps and on strangers', to learn what a score is worth."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from xview_localizer.matchers.learned.calibration import Calibration
from xview_localizer.matchers.learned.lesson import Lesson
from xview_localizer.training import batches
from xview_localizer.training.store import Sample

_FRAMES, _LEAST_FRAMES, _TRIES = 160, 16, 20
_STRANGE_M = 80.0  # a tile from this far away does not show the frame's place


@torch.no_grad()
def calibrated(
    lesson: Lesson, reader: batches.Reader, held: Sequence[Sample], every: Sequence[Sample]
) -> Calibration | None:
    """None if there is too little to tell by."""
    lesson.eval()
    rng, true, wrong = np.random.default_rng(0), list[float](), list[float]()
    for (own,) in batches.in_order(held, 1, _FRAMES):
        drawn = (pool[int(rng.integers(len(pool)))] for pool in [held] * _TRIES + [every] * _TRIES)
        if not (stranger := next((each for each in drawn if _far(each, own)), None)):
            continue
        (batch, features), (other, other_features) = reader.read([[own], [stranger]])
        name = lesson.map_name
        swapped = features | {key: value for key, value in other_features.items() if key == name}
        true += lesson.scored(batch, features, on_its_map=True)
        wrong += lesson.scored(batch | {name: other[name]}, swapped, on_its_map=False)
    enough = len(true) >= _LEAST_FRAMES and np.isfinite([true, wrong]).all()
    return Calibration.of(true, wrong) if enough else None


def _far(one: Sample, other: Sample) -> bool:
    return (
        one.spot.world != other.spot.world or math.dist(one.spot[1:], other.spot[1:]) > _STRANGE_M
    )
