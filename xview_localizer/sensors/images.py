"""Decoding pictures, depth images and camera calibrations."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.image.image import ImageError, image_to_cvimage, to_cvtype

from xview_localizer.errors import SensorError
from xview_localizer.geometry.camera import Camera, Panorama, Pinhole
from xview_localizer.geometry.pose import Array
from xview_localizer.sensors.readings import Lens

_METRES_PER_UNIT = {"32FC1": 1.0, "16UC1": 0.001, "mono16": 0.001}
_MODELS = "plumb_bob", "rational_polynomial", "equidistant", "equirectangular"


def camera_info_beside(image_topic: str) -> str:
    """Where ROS's convention puts a camera's calibration."""
    parent, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{parent}{slash}camera_info"


def named_rectified(image_topic: str) -> bool:
    """As image_proc and most drivers name theirs."""
    return bool({"rect", "rectified"} & set(re.split("[/_]", image_topic)))


def colours(message: Any) -> Array:
    """RGB bytes."""
    with _decoding(message):
        if hasattr(message, "format"):
            return decompress(message.data)
        return np.asarray(image_to_cvimage(_without_padding(message), "rgb8"))


def metres(message: Any) -> Array:
    if getattr(message, "encoding", "") not in _METRES_PER_UNIT:
        raise SensorError("a depth image is not one channel of numbers; publish 32FC1 or 16UC1")
    with _decoding(message):
        values: Array = image_to_cvimage(_without_padding(message))
        return values.astype(np.float32) * _METRES_PER_UNIT[message.encoding]


@contextmanager
def _decoding(message: Any) -> Iterator[None]:
    try:
        yield
    except (ImageError, cv2.error, TypeError, ValueError) as error:
        kind = getattr(message, "encoding", None) or f"compressed {message.format!r}"
        raise SensorError(
            f"cannot decode a {kind} image; check its size and step, or publish rgb8 or JPEG"
        ) from error


def decompress(data: Any) -> Array:
    """To RGB. The sensor's rows are what was calibrated, whatever the EXIF data says."""
    bgr: Any = cv2.imdecode(
        np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    )
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def _without_padding(message: Any) -> Any:
    _, _, kind, channels = to_cvtype(message.encoding)
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
    data = np.ascontiguousarray(rows[:, : message.width * channels * np.dtype(kind).itemsize])
    names = "height", "width", "encoding", "is_bigendian"
    return SimpleNamespace(data=data, **{name: getattr(message, name) for name in names})


def lenses(info: Any) -> tuple[Lens, Lens]:
    """For the raw image, and for the rectified one."""
    if info.distortion_model == "equirectangular":
        return (Lens(Panorama(info.width, info.height), np.eye(4)),) * 2
    # ROS 1 writes these names in capitals.
    k, d, r, p = (
        np.array(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "kdrp"
    )
    if not (np.isfinite(np.r_[k, d, r, p]).all() and min(k[0], k[4], info.width, info.height) > 0):
        raise SensorError(
            "the camera is not calibrated; run camera_calibration and publish its result"
        )
    if d[8:].any() or (d.any() and info.distortion_model not in _MODELS):
        raise SensorError(
            f"the distortion model {info.distortion_model!r} with {len(d)} terms is not known; "
            f"use {', '.join(_MODELS)}"
        )
    fisheye = info.distortion_model == "equidistant"
    raw = Lens(_framed(info, k[[0, 4, 2, 5]], tuple(d.tolist()), fisheye), np.eye(4))
    if min(p[0], p[5]) <= 0:
        return raw, Lens(_framed(info, k[[0, 4, 2, 5]]), np.eye(4))
    frame_from_optical = np.eye(4)
    if r.any():
        frame_from_optical[:3, :3] = r.reshape(3, 3).T
    frame_from_optical[:2, 3] = -p[3] / p[0], -p[7] / p[5]  # a stereo pair's baseline
    return raw, Lens(_framed(info, p[[0, 5, 2, 6]]), frame_from_optical)


def _framed(
    info: Any, focus: Array, distortion: tuple[float, ...] = (), fisheye: bool = False
) -> Camera:
    """The camera after its region of interest and binning."""
    (fx, fy, cx, cy), roi = focus.tolist(), info.roi
    width, height = roi.width or info.width, roi.height or info.height
    camera = Pinhole(
        width, height, fx, fy, cx - roi.x_offset, cy - roi.y_offset, distortion, fisheye
    )
    return camera.resized(
        max(width // (info.binning_x or 1), 1), max(height // (info.binning_y or 1), 1)
    )
