"""RHO's seven degradations of a picture, for training and testing.

Exposure and blur are as in its paper. Its weather and night are pictures made by a generative
model, and ours are plain image operations, so figures under those four do not compare with its own.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from xview_localizer.geometry.camera import Pinhole, pixel_grid
from xview_localizer.geometry.pose import Array
from xview_localizer.sensors.frame import Frame

Degradation = Callable[[Array, Array, np.random.Generator], Array]  # on RGB from 0 to 1
_TYPICAL_RANGE_M = 25.0


def degraded(
    image: Array, kind: str, rng: np.random.Generator, range_m: Array | None = None
) -> Array:
    """RGB bytes. With each pixel's range, which is infinite for the sky, haze grows with it."""
    range_m = np.full(image.shape[:2], _TYPICAL_RANGE_M) if range_m is None else range_m
    changed = DEGRADATIONS[kind](image.astype(np.float32) / 255, range_m, rng)
    return np.asarray((255 * changed).round().clip(0, 255), np.uint8)


def degraded_frame(frame: Frame, kind: str, rng: np.random.Generator) -> Frame:
    """A simulated camera's depth gives the ranges."""
    views = []
    for view in frame.views:
        camera, range_m = view.camera, None
        straight = not (isinstance(camera, Pinhole) and any(camera.distortion))
        if straight and view.depth is not None and view.depth.shape == view.image.shape[:2]:
            slant = np.linalg.norm(camera.rays(pixel_grid(camera)), axis=-1)
            range_m = np.where(view.depth > 0, view.depth * slant, np.inf)
        views.append(replace(view, image=degraded(view.image, kind, rng, range_m)))
    return replace(frame, views=tuple(views))


def _exposed(gain: float) -> Degradation:
    """HSV's value times the gain, up to white's; hue and saturation stay."""

    def expose(image: Array, *_: object) -> Array:
        return np.asarray(image / np.maximum(image.max(2, keepdims=True), 1 / gain))

    return expose


def _blurred(image: Array, *_: object) -> Array:
    return cv2.filter2D(image, -1, np.eye(10) / 10)


def _fog(image: Array, range_m: Array, rng: np.random.Generator) -> Array:
    return _hazy(image, range_m, rng.uniform(50, 110), 0.78)


def _rain(image: Array, range_m: Array, rng: np.random.Generator) -> Array:
    length_px = max(len(image) // 14, 3)
    streak, lean_px = np.zeros((length_px, length_px), np.float32), rng.integers(length_px // 3 + 1)
    cv2.line(streak, (0, 0), (int(lean_px), length_px - 1), (0.22,))
    drops = cv2.filter2D(_specks(image, 0.12 / length_px, rng), -1, streak)
    return _veiled(_hazy(0.7 * cv2.GaussianBlur(image, (0, 0), 0.8), range_m, 250, 0.5), drops)


def _snow(image: Array, range_m: Array, rng: np.random.Generator) -> Array:
    size_px = max(len(image) / 200, 0.7)
    flakes = cv2.GaussianBlur(_specks(image, 0.008 / size_px**2, rng), (0, 0), size_px)
    grey = image.mean(2, keepdims=True)
    settled = _veiled(0.4 * image + 0.6 * grey, 1.2 * (grey[..., 0] - 0.2))
    return _veiled(_hazy(settled, range_m, 180, 0.8), 7 * size_px**2 * flakes)


def _night(image: Array, range_m: Array, rng: np.random.Generator) -> Array:
    """Lit by the vehicle's own lamps, and grainy."""
    light = 0.1 * np.array([0.7, 0.8, 1.2]) + np.exp(-range_m / 12)[..., None] * (1, 0.9, 0.7)
    return np.asarray(image**1.3 * light + rng.normal(0, 0.015, image.shape))


def _hazy(image: Array, range_m: Array, visibility_m: float, brightness: float) -> Array:
    """Visibility is the range at which a twentieth of the contrast is left."""
    clear = np.exp(-3 * range_m / visibility_m)[..., None]
    return np.asarray(clear * image + (1 - clear) * brightness)


def _specks(image: Array, share: float, rng: np.random.Generator) -> Array:
    return (rng.random(image.shape[:2]) < share).astype(np.float32)


def _veiled(image: Array, white: Array) -> Array:
    return np.asarray(image + (1 - image) * white.clip(0, 1)[..., None])


DEGRADATIONS: dict[str, Degradation] = {
    "rain": _rain,
    "snow": _snow,
    "fog": _fog,
    "night": _night,
    "overexposed": _exposed(2.5),
    "underexposed": _exposed(0.25),
    "blur": _blurred,
}
