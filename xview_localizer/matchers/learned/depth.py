"""Depth for a virtual camera, from a LiDAR, a depth topic or a monocular network."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.errors import ConfigError
from xview_localizer.geometry.camera import Camera, Panorama, in_picture, pixel_grid
from xview_localizer.geometry.pose import Array
from xview_localizer.matchers.learned import Example, examples
from xview_localizer.matchers.learned.sampling import resize
from xview_localizer.matchers.learned.views import VirtualCamera
from xview_localizer.runtime.engine import Engine, Runtime
from xview_localizer.sensors.frame import Frame

_SENSORS = {"lidar": ("points",), "topic": ("depth",), "network": ()}
_HIDDEN = 2.0  # times the nearest depth in a cell; distant ground spans less than that


class DepthSource:
    def __init__(self, config: Config, runtime: Runtime, lens: Camera) -> None:
        self.kind, self.metric = config.depth.source, config.depth.metric
        self.sensors = _SENSORS[self.kind]
        if self.kind == "network":
            from xview_localizer.matchers.learned.depth_anything import DepthAnything

            if isinstance(lens, Panorama):
                raise ConfigError(
                    "the depth network takes no panoramas; set depth.source to lidar or topic"
                )
            network = DepthAnything(config.depth.model, lens.width, lens.height)
            self.metric, self._size = network.metric, network.size
            self._predict = Engine(runtime, "depth", network, network.identity())

    def examples(self) -> Iterator[Example]:
        if self.kind == "network":
            yield self._predict, (examples.picture(*self._size[::-1]),)

    def at(self, frame: Frame, virtual: VirtualCamera, image: Tensor, step: int) -> Tensor:
        """Depth at every `step`-th pixel from the first, and NaN where it is not known.

        A network's is on the image's device, and a sensor's on the CPU.
        """
        if self.kind == "lidar":
            depth = torch.tensor(_projected(frame.points_m, virtual, step))
        elif self.kind == "topic":
            depth = torch.tensor(_resampled(frame, virtual, step))
        else:
            (predicted,) = self._predict(resize(image, *self._size))
            depth = resize(predicted[None], *image.shape[-2:])[0, 0, ::step, ::step].double()
            # A relative network gives disparity, which is zero for the sky.
            depth = depth if self.metric else 1 / depth
        return torch.where(depth.isfinite() & (depth > 0), depth, torch.nan)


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
