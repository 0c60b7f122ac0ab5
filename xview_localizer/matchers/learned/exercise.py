"""A labelled frame, from which each method cuts its training samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.geometry.tile import Tile
from xview_localizer.maps.sources import Map
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.sensors.frame import Frame


class Exercise(NamedTuple):
    frame: Frame
    maps: Sequence[Map]
    origin: LocalFrame
    truth: Pose2  # of the base
    given: Pose2 | None  # a prior whose position must be kept, as the imagery is no larger
    depth: DepthSource | None
    rng: np.random.Generator

    def rejects(self, tile: Tile) -> bool:
        """Imagery that is known to be small is used, though it leaves a black rim."""
        return not tile.image.any() if self.given else bool(tile.fault())

    def prior(self, truth: Pose2, radius_m: float, yaw_range_rad: float) -> Pose2:
        drawn = drawn_prior(truth, radius_m, yaw_range_rad, self.rng)
        return self.given._replace(yaw_rad=drawn.yaw_rad) if self.given else drawn


def drawn_prior(
    truth: Pose2, radius_m: float, yaw_range_rad: float, rng: np.random.Generator
) -> Pose2:
    """Evenly over a disc and a range of headings."""
    offset = radius_m * math.sqrt(rng.random()) * np.exp(1j * rng.uniform(0, math.tau))
    return truth @ Pose2(float(offset.real), float(offset.imag), rng.uniform(-1, 1) * yaw_range_rad)
