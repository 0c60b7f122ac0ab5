"""Single frames against their true poses, by the papers' metrics. No frame is ever left out."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xview_localizer.geometry.pose import Pose2
from xview_localizer.maps.patch import cut_patch
from xview_localizer.match import Matcher
from xview_localizer.training.sources import Labelled

THRESHOLDS = 1, 3, 5  # metres or degrees
UNITS = {"lateral": "m", "longitudinal": "m", "position": "m", "yaw": "deg"}


class Error(NamedTuple):
    """A pose as seen from the true one: to its left, ahead of it, and anticlockwise."""

    lateral_m: float
    longitudinal_m: float
    yaw_deg: float

    @classmethod
    def of(cls, pose: Pose2, truth: Pose2) -> "Error":
        ahead_m, left_m, yaw_rad = truth.inverse() @ pose
        return cls(left_m, ahead_m, math.degrees(yaw_rad))

    @property
    def position_m(self) -> float:
        return math.hypot(self.lateral_m, self.longitudinal_m)


class Trial(NamedTuple):
    prior: Error
    estimate: Error  # the best guess even if it was declined, or the prior if there was none
    accepted: bool
    failed: bool  # there was none
    declined: str = ""  # why


def trial(matcher: Matcher, labelled: Labelled) -> Trial:
    frame, maps, origin, truth, region = labelled
    assert region, "a trial needs a prior"
    patch = cut_patch(maps, origin, region.centre[:2], region.radius_m + matcher.reach_m)
    match, prior = matcher.match(frame, patch, region), Error.of(region.centre, truth)
    if not (match.modes and np.isfinite(match.best_guess).all()):
        return Trial(prior, prior, False, True, match.declined)
    return Trial(prior, Error.of(match.best_guess, truth), match.accepted, False, match.declined)


def figures(trials: Sequence[Trial], method: str = "estimate") -> dict[str, dict[str, float]]:
    """The rows `prior` and `method`. Shares run from 0 to 1, and only the method's has its own.

    Keys are like `frames`, `position_mean_m`, `yaw_median_deg`, `lateral_recall_3m`, `accepted`.
    """
    shares = {
        "accepted": sum(each.accepted for each in trials) / len(trials),
        "failed": sum(each.failed for each in trials) / len(trials),
    }
    return {
        "prior": _row([each.prior for each in trials]),
        method: _row([each.estimate for each in trials]) | shares,
    }


def write_trials(file: Path, names: Iterable[str], trials: Iterable[Trial]) -> None:
    priors = (f"prior_{field}" for field in Error._fields)
    with file.open("w", newline="", encoding="utf-8") as text:
        rows = csv.writer(text)
        rows.writerow(["frame", *Error._fields, *priors, "accepted", "failed", "declined"])
        for name, each in zip(names, trials, strict=True):
            errors = (f"{value:.4f}" for value in (*each.estimate, *each.prior))
            rows.writerow([name, *errors, int(each.accepted), int(each.failed), each.declined])


def _row(errors: Sequence[Error]) -> dict[str, float]:
    row: dict[str, float] = {"frames": len(errors)}
    for kind, unit in UNITS.items():
        sizes = np.abs([getattr(error, f"{kind}_{unit}") for error in errors])
        row[f"{kind}_mean_{unit}"] = float(sizes.mean())
        row[f"{kind}_median_{unit}"] = float(np.median(sizes))
        row |= {f"{kind}_recall_{n}{unit}": float(np.mean(sizes < n)) for n in THRESHOLDS}
    return row
