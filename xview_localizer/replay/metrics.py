"""Errors against a reference: horizontal, and never aligned, which would hide the very offset."""

from typing import NamedTuple

import numpy as np

from xview_localizer.errors import InputError
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, difference
from xview_localizer.replay.tables import Track
from xview_localizer.replay.trajectory import Trajectory

_WRONG_M, _WRONG_DEG = 5.0, 10.0


class Errors(NamedTuple):
    """Per row of a trajectory; NaN where the reference does not reach."""

    reference_m: Array  # (N, 2)
    distance_m: Array
    turn_deg: Array
    baseline_m: Array


def compare(trajectory: Trajectory, reference: Track, frame: LocalFrame) -> Errors:
    poses = frame.to_poses(reference.lat, reference.lon, reference.yaw_deg)
    poses[:, 2] = np.unwrap(poses[:, 2])
    at_ns, known_ns = (
        stamps - reference.stamp_ns[0] for stamps in (trajectory.stamp_ns, reference.stamp_ns)
    )
    truth = np.column_stack([np.interp(at_ns, known_ns, axis, np.nan, np.nan) for axis in poses.T])
    if np.isnan(truth).all():
        raise InputError(
            f"the reference starts at stamp {reference.stamp_ns[0]} and misses the drive, "
            f"which starts at {trajectory.stamp_ns[0]}; give this drive's reference"
        )
    error = difference(trajectory.pose, truth)
    return Errors(
        truth[:, :2],
        np.hypot(*error[:, :2].T),
        np.degrees(np.abs(error[:, 2])),
        np.hypot(*(trajectory.baseline_m - truth[:, :2]).T),
    )


def figures(trajectory: Trajectory, errors: Errors) -> dict[str, float | None]:
    """`mean_m` and `p95_m` cover the rows that are tracking; the other errors cover every row."""
    claimed = (trajectory.state == "tracking") & np.isfinite(errors.distance_m)
    claimed_m = errors.distance_m[claimed]
    wrong = (claimed_m > _WRONG_M) | (errors.turn_deg[claimed] > _WRONG_DEG)
    return {
        "mean_m": round(float(claimed_m.mean()), 3) if claimed.any() else None,
        "p95_m": round(float(np.percentile(claimed_m, 95)), 3) if claimed.any() else None,
        "all_mean_m": round(float(np.nanmean(errors.distance_m)), 3),
        "baseline_mean_m": round(float(np.nanmean(errors.baseline_m)), 3),
        "misleading_rows": int(wrong.sum()),
    }
