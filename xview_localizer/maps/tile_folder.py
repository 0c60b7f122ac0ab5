"""Imagery as Web Mercator tiles in a folder: `zoom/column/row.jpg`, with rows counted southward."""

import math
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pyproj

from xview_localizer.errors import MapError
from xview_localizer.geometry.geodesy import WGS84, Bounds
from xview_localizer.geometry.pose import Array
from xview_localizer.maps.imagery import ImageryInfo

_SUFFIXES = ".jpg", ".jpeg", ".png", ".webp"
_HALF_WORLD = math.pi * WGS84.a


class TileFolder:
    """Reads the deepest zoom level."""

    def __init__(self, path: Path) -> None:
        zooms = [each for each in path.iterdir() if each.name.isdecimal() and each.is_dir()]
        self.path, self._level = path, max(zooms, key=lambda each: int(each.name), default=path)
        low, high, example = np.full(2, np.inf), np.full(2, -np.inf), None
        for file in self._level.glob("*/*") if zooms else ():
            if file.suffix in _SUFFIXES and (file.parent.name + file.stem).isdecimal():
                index, example = (int(file.parent.name), int(file.stem)), file
                low, high = np.minimum(low, index), np.maximum(high, index)
        if not example:
            raise MapError(
                f"{path} has no tiles named zoom/column/row.jpg; give a map file or such a folder"
            )
        self._tile_px = len(_decode(example))
        world_px = self._tile_px * 2 ** int(self._level.name)
        scale = world_px / 2 / _HALF_WORLD
        self.from_degrees = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)
        self.pixel_from_projected = np.array([[scale, 0, world_px / 2], [0, -scale, world_px / 2]])
        x, y = (np.array([low, high + 1]) * self._tile_px - world_px / 2).T / scale
        (west, east), (north, south) = self.from_degrees.transform(x, -y, direction="INVERSE")
        metres_per_pixel = math.cos(math.radians(north)) / scale
        self.info = ImageryInfo(
            path.resolve().name, Bounds(west, south, east, north), metres_per_pixel
        )

    def read(self, window: tuple[int, int, int, int], shrink: int) -> Array:
        column, row, width, height = window
        side = self._tile_px
        xs = range(column // side, (column + width) // side + 1)
        ys = range(row // side, (row + height) // side + 1)
        mosaic = np.zeros((len(ys) * side, len(xs) * side, 4), np.uint8)
        for (i, y), (j, x), suffix in product(enumerate(ys), enumerate(xs), _SUFFIXES):
            if (file := self._level / str(x) / f"{y}{suffix}").exists():
                mosaic[i * side :, j * side :][:side, :side] = cv2.resize(
                    _decode(file), (side, side)
                )
        wanted = mosaic[row % side :, column % side :][:height, :width]
        return cv2.resize(wanted, (width // shrink, height // shrink), interpolation=cv2.INTER_AREA)


def _decode(file: Path) -> Array:
    image = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    if image is None or image.dtype != np.uint8:
        raise MapError(f"{file} is not an 8-bit picture; fetch that tile again")
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGBA if image.ndim == 2 else cv2.COLOR_BGRA2RGBA)
