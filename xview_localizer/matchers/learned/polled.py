"""From the points' votes to a mode."""

import numpy as np

from xview_localizer.geometry.pose import Pose2, carried
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.geometry.tile import Tile
from xview_localizer.match import Mode
from xview_localizer.matchers.learned.calibration import (
    ACCEPTED_EVIDENCE,
    MAX_EVIDENCE,
    Calibration,
)
from xview_localizer.matchers.learned.votes import Poll

_LEAST_ERROR = np.diag([0.5, 0.5, 0.01]) ** 2  # the points of one frame err together
_TESTABLE_M = 2.5  # how far the votes reach round a guess


def polled_mode(
    poll: Poll, tile: Tile, base_from_camera: Pose2, calibration: Calibration
) -> tuple[Mode, str]:
    """And why to decline it, if it should be."""
    camera, camera_from_base = (
        tile.map_from_tile @ Pose2.of(poll.pose.numpy()),
        base_from_camera.inverse(),
    )
    turn = planar_transform(tile.map_from_tile)[:3, :3]
    covariance = turn @ poll.covariance.double().numpy() @ turn.T + _LEAST_ERROR
    evidence = min(calibration.evidence(float(poll.score), float(poll.reach_m)), MAX_EVIDENCE)
    mode = Mode(
        camera @ camera_from_base,
        carried(covariance, camera, camera_from_base),
        evidence,
        _TESTABLE_M,
    )
    return mode, "" if evidence > ACCEPTED_EVIDENCE else "another place's imagery might fit as well"
