"""Gathering the readings of one moment that a matcher needs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xview_localizer.config import Config
from xview_localizer.errors import SensorError
from xview_localizer.geometry.camera import Panorama
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.sensors.frame import Frame, View, level_cloud
from xview_localizer.sensors.readings import (
    Calibration,
    Cloud,
    Depth,
    Lens,
    Picture,
    Reading,
    Stamped,
)
from xview_localizer.sensors.vehicle import Vehicle

_TOGETHER_NS = 60_000_000  # over half the period of a 10 Hz sensor


class Shot(NamedTuple):
    picture: Picture
    lens: Lens | None  # None for a panorama that has no calibration
    level_from_frame: Array
    depth: Depth | None

    def view(self) -> View:
        image, depth = self.picture.pixels(), self.depth.pixels() if self.depth else None
        height, width, _ = image.shape
        if not self.lens:
            return View(image, Panorama(width, height), self.level_from_frame, depth)
        camera = self.lens.camera
        if (width, height) != (camera.width, camera.height):
            raise SensorError(
                f"an image is {width} x {height} but its camera_info says {camera.width} x "
                f"{camera.height}; calibrate at the size that is published"
            )
        return View(image, camera, self.level_from_frame @ self.lens.frame_from_optical, depth)


@dataclass(frozen=True, eq=False)
class Capture:
    """A frame that has cost nothing yet, as most are dropped when matching is slow."""

    stamp_ns: int
    scan: tuple[Cloud, Array] | None
    shots: tuple[Shot, ...] = ()

    def frame(self) -> Frame:
        views = sorted(
            (shot.view() for shot in self.shots), key=lambda view: abs(view.pose.yaw_rad)
        )
        frame = level_cloud(*self.scan) if self.scan else Frame(self.stamp_ns)
        return replace(frame, stamp_ns=self.stamp_ns, views=tuple(views))


class Collector:
    """Holds the latest of each sensor, until all that are needed are of one moment."""

    def __init__(
        self,
        config: Config,
        sensors: Collection[str],
        vehicle: Vehicle,
        step: Callable[[int, int], Pose2],
    ) -> None:
        """`step` gives the vehicle's pose at its second stamp, from where it was at the first."""
        self._config, self._sensors, self._vehicle, self._step = config, sensors, vehicle, step
        self.image_topics: Sequence[str] = config.topics.images  # the shell may know better
        self._calibrations: dict[str, Calibration] = {}
        self._pictures: dict[str, Picture] = {}
        self._cloud: Cloud | None = None
        self._depth: Depth | None = None

    def add(self, reading: Reading) -> Capture | None:
        if isinstance(reading, Calibration):
            self._calibrations[reading.frame_id] = reading
        elif isinstance(reading, Cloud) and "image" not in self._sensors:
            return Capture(reading.stamp_ns, (reading, self._vehicle.level_from(reading)))
        elif isinstance(reading, Cloud):
            self._vehicle.rig.base_from(reading.frame_id)  # so that a fault is laid at its own door
            self._cloud = reading
        elif isinstance(reading, Depth):
            self._depth = reading
        elif isinstance(reading, Picture):
            self._vehicle.rig.base_from(reading.frame_id)
            self._pictures[reading.frame_id] = reading
            if not (self._config.camera.panorama or reading.frame_id in self._calibrations):
                raise SensorError(
                    f"no camera_info has come for the frame {reading.frame_id}; publish it, "
                    "or set camera.panorama for an equirectangular camera"
                )
        else:
            return None
        return self._capture()

    def _capture(self) -> Capture | None:
        pictures = list(self._pictures.values())
        others = {"points": self._cloud, "depth": self._depth}
        needed = [
            *pictures,
            *(reading for name, reading in others.items() if name in self._sensors),
        ]
        stamps_ns = [reading.stamp_ns for reading in needed if reading]
        calibrated = (
            self._config.camera.panorama or self._pictures.keys() <= self._calibrations.keys()
        )
        complete = len(pictures) >= max(len(self.image_topics), 1) and all(needed)
        if not (complete and calibrated and max(stamps_ns) - min(stamps_ns) <= _TOGETHER_NS):
            return None
        self._pictures, stamp_ns = {}, max(picture.stamp_ns for picture in pictures)

        def placed(reading: Stamped) -> Array:
            moved = planar_transform(self._step(stamp_ns, reading.stamp_ns))
            return moved @ self._vehicle.level_from(reading)

        shots = (
            Shot(p, self._lens(p), placed(p), self._depth_of(p, len(pictures))) for p in pictures
        )
        cloud = self._cloud if "points" in self._sensors else None
        return Capture(stamp_ns, (cloud, placed(cloud)) if cloud else None, tuple(shots))

    def _lens(self, picture: Picture) -> Lens | None:
        if self._config.camera.panorama:
            return None
        setting, calibration = self._config.camera.image, self._calibrations[picture.frame_id]
        named = any("rect" in topic for topic in self.image_topics)  # as image_proc names them
        rectified = named if setting == "auto" else setting == "rectified"
        return calibration.rectified if rectified else calibration.raw

    def _depth_of(self, picture: Picture, cameras: int) -> Depth | None:
        if "depth" not in self._sensors or not self._depth:
            return None
        if self._depth.frame_id == picture.frame_id:
            return self._depth
        if cameras == 1:
            raise SensorError(
                f"depth is in {self._depth.frame_id} and the image in {picture.frame_id}; "
                "give the depth image that is registered to the camera"
            )
        return None
