"""Depth for a virtual camera, from a LiDAR, a depth topic or a monocular network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.errors import ConfigError, ModelError
from xview_localizer.geometry.camera import Panorama, in_picture, pixel_grid
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.learned.sampling import imagenet_normalised, resize
from xview_localizer.matchers.learned.views import VirtualCamera
from xview_localizer.runtime.engine import Engine, torch_engine
from xview_localizer.sensors.frame import Frame

_SENSORS = {"lidar": ("points",), "topic": ("depth",), "network": ()}
_PATCH_PX = 14
_HIDDEN = 2.0  # times the nearest depth in a cell; distant ground spans less than that


class DepthSource:
    def __init__(self, config: Config) -> None:
        self.kind, self.metric = config.depth.source, config.depth.metric
        self.sensors = _SENSORS[self.kind]
        if self.kind == "network":
            self._network, self.metric = _depth_anything(config.depth.model)

    def at(self, frame: Frame, virtual: VirtualCamera, image: Tensor, step: int) -> Array:
        """Depth at every `step`-th pixel from the first, and NaN where it is not known."""
        if self.kind == "lidar":
            depth = _projected(frame.points_m, virtual, step)
        elif self.kind == "topic":
            depth = _resampled(frame, virtual, step)
        else:
            depth = self._predicted(virtual, image)[::step, ::step]
        return np.where(np.isfinite(depth) & (depth > 0), depth, np.nan)

    def _predicted(self, virtual: VirtualCamera, image: Tensor) -> Array:
        if isinstance(virtual.camera, Panorama):
            raise ConfigError(
                "the depth network takes no panoramas; set depth.source to lidar or topic"
            )
        height, width = image.shape[-2:]
        rows, columns = round(height / _PATCH_PX), round(width / _PATCH_PX)
        whole = resize(image, rows * _PATCH_PX, columns * _PATCH_PX)
        predicted = resize(self._network(whole)[0][None], height, width)[0, 0]
        # A relative network gives disparity, which is zero for the sky.
        return (predicted if self.metric else 1 / predicted).numpy()


def unhidden(cells: Array, depth: Array) -> Array:
    """Which returns a camera sees too. A LiDAR on the roof looks over what hides things from it."""
    _, group = np.unique(np.round(cells) @ (1, 1 << 20), return_inverse=True)
    nearest = np.full(len(depth), np.inf)
    np.minimum.at(nearest, group, depth)
    return np.asarray(depth < _HIDDEN * nearest[group])


def _projected(points_m: Array, virtual: VirtualCamera, step: int) -> Array:
    """Each sample takes the return that falls nearest to it, within half a step."""
    camera, optical_m = virtual.camera, virtual.to_optical(points_m)
    depth = np.full(pixel_grid(camera, step).shape[:2], np.nan)
    at = camera.project(optical_m) / step
    cell = np.round(at)
    inside = np.flatnonzero(((cell >= 0) & (cell < depth.shape[::-1])).all(1))
    inside = inside[unhidden(at[inside], camera.depth(optical_m[inside]))]
    nearest_first = inside[np.argsort(np.hypot(*(at - cell)[inside].T), kind="stable")]
    column, row = cell[nearest_first].astype(int).T
    cells, first = np.unique(row * len(depth.T) + column, return_index=True)
    depth.flat[cells] = camera.depth(optical_m[nearest_first[first]])
    return depth


def _resampled(frame: Frame, virtual: VirtualCamera, step: int) -> Array:
    grid = pixel_grid(virtual.camera, step)
    depth = np.full(grid.shape[:2], np.nan)
    for view in reversed(frame.views):
        if view.depth is not None:
            camera, rays = view.camera.resized(*view.depth.shape[::-1]), virtual.rays_in(view, grid)
            pixels = camera.project(rays)
            inside = in_picture(camera, pixels)
            column, row = (
                np.round(pixels[inside])
                .clip(0, (camera.width - 1, camera.height - 1))
                .astype(int)
                .T
            )
            depth[inside] = view.depth[row, column] / camera.depth(rays[inside])
    return depth


def _depth_anything(name: str) -> tuple[Engine, bool]:
    """Its graph, and whether it predicts metres. Nothing is downloaded on a vehicle."""
    from transformers import DepthAnythingForDepthEstimation
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    load: Any = DepthAnythingForDepthEstimation.from_pretrained
    try:
        network, loading = load(
            name,
            local_files_only=True,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"the depth model {name} is not on this machine; run `hf download {name}`, "
            "or set depth.model to its folder"
        ) from error
    if loading["missing_keys"]:
        raise ModelError(f"{name} is not a Depth Anything model; set depth.model to one")

    def graph(image: Tensor) -> tuple[Tensor]:
        return (network(imagenet_normalised(image)).predicted_depth,)

    return torch_engine(graph, network), network.config.depth_estimation_type == "metric"
