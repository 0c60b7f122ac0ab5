"""Scoring held-out frames on their own maps and on strangers', to learn what a score is worth."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from xview_localizer.matchers.learned.calibration import Calibration, Worth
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
    rng, true, wrong = np.random.default_rng(0), [], []
    for (own,) in batches.in_order(held, 1, _FRAMES):
        drawn = (pool[int(rng.integers(len(pool)))] for pool in [held] * _TRIES + [every] * _TRIES)
        if not (stranger := next((each for each in drawn if _far(each, own)), None)):
            continue
        (batch, features), (other, other_features) = reader.read([[own], [stranger]])
        name = lesson.map_name
        swapped = features | {key: value for key, value in other_features.items() if key == name}
        true.append(lesson.scored(batch, features, on_its_map=True))
        wrong.append(lesson.scored(batch | {name: other[name]}, swapped, on_its_map=False))
    worths = []
    for both in zip(zip(*true, strict=True), zip(*wrong, strict=True), strict=True):
        pairs = [pair for pair in zip(*both, strict=True) if np.isfinite(pair).all()]
        if len(pairs) >= _LEAST_FRAMES:
            worths.append(Worth.of(*zip(*pairs, strict=True)))
    return Calibration(by_reach=tuple(worths)) if worths else None


def verdict(new: Calibration | None, inherited: Calibration | None) -> str:
    if new and not new.by_reach[-1].nats_per_score:
        return "the model cannot yet tell its own map from another, and will decline every frame"
    if new:
        return "calibrated on the held-out places"
    if inherited:
        return "not calibrated: the starting model's calibration stands, and may not suit this data"
    return "not calibrated, so its matches are judged as an imported checkpoint's are"


def _far(one: Sample, other: Sample) -> bool:
    return (
        one.spot.world != other.spot.world or math.dist(one.spot[1:], other.spot[1:]) > _STRANGE_M
    )
