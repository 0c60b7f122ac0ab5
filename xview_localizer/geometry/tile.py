"""A square picture of the map, and where its pixels lie."""

from typing import NamedTuple

import numpy as np

from xview_localizer.geometry.pose import Array, Pose2

_MIN_COVERED, _MAX_PLAIN = 0.7, 0.7


class Tile(NamedTuple):
    """A square picture of the map. Its pose has x to the right and y up, from its middle."""

    map_from_tile: Pose2
    metres_per_pixel: float
    image: Array  # RGB bytes

    def pixels(self, points_m: Array) -> Array:
        scaled = self.map_from_tile.inverse().apply(points_m) / self.metres_per_pixel
        return np.asarray(scaled * (1, -1) + (len(self.image) - 1) / 2)

    def points_m(self, pixels: Array) -> Array:
        from_middle = (pixels - (len(self.image) - 1) / 2) * (1, -1)
        return self.map_from_tile.apply(from_middle * self.metres_per_pixel)

    def fault(self) -> str:
        """Why it is no use for matching, if it is not."""
        seen = self.image[::4, ::4].reshape(-1, 3)
        if (covered := seen.any(1) & (seen < 255).any(1)).mean() < _MIN_COVERED:
            return "the imagery does not cover this place"
        plain = np.abs(seen[covered] - np.median(seen[covered], axis=0)).max(1) <= 2
        return "the imagery here is blank" if plain.mean() > _MAX_PLAIN else ""


def crop(tile: Tile, centre: Pose2, side_px: int) -> tuple[Tile, tuple[slice, slice]]:
    """As nearly round `centre` as fits, and its rows and columns in the whole."""
    side_px = min(side_px, len(tile.image))
    corner = np.round(tile.pixels(centre.xy) - (side_px - 1) / 2).clip(0, len(tile.image) - side_px)
    left, top = corner.astype(int).tolist()
    square = slice(top, top + side_px), slice(left, left + side_px)
    middle = Pose2(*tile.points_m(corner + (side_px - 1) / 2).tolist())
    return Tile(middle, tile.metres_per_pixel, tile.image[square]), square
