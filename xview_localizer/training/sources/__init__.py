"""Data sets, each as frames whose true pose is known."""

from collections.abc import Sequence
from typing import NamedTuple

from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.maps.sources import Map
from xview_localizer.match import SearchRegion
from xview_localizer.sensors.frame import Frame


class Labelled(NamedTuple):
    frame: Frame
    maps: Sequence[Map]
    origin: LocalFrame  # of the poses
    truth: Pose2  # of the base
    region: SearchRegion | None = None  # where a protocol says what the prior is
