"""Which square of the map is encoded for a region, and cutting smaller squares out of it."""

import math
from typing import NamedTuple

from torch import Tensor

from xview_localizer.geometry.pose import Pose2
from xview_localizer.geometry.tile import Tile, crop
from xview_localizer.matchers.learned.starts import on_grid
from xview_localizer.matchers.rho.settings import Settings

MAX_RADIUS_M = 100.0  # the volume then takes about 300 MB
_GRID_M = 32.0


class Encoded(NamedTuple):
    tile: Tile
    features: Tensor  # (C, rows, columns)
    log_prior: Tensor  # (rows, columns)

    def cropped(self, centre: Pose2, side_px: int) -> "Encoded":
        tile, square = crop(self.tile, centre, side_px)
        return Encoded(tile, self.features[(..., *square)], self.log_prior[square])


def sides_px(settings: Settings) -> tuple[int, int]:
    """Graphs have fixed sizes, so there are two: that of training, and one for wide searches."""
    stride = 2 ** (len(settings.map_stages) - 1)
    wide_m = max(2 * (MAX_RADIUS_M + settings.z_max_m) + _GRID_M, settings.map_m)
    near, wide = (
        math.ceil(side_m * settings.pixels_per_metre / stride) * stride
        for side_m in (settings.map_m, wide_m)
    )
    return near, wide


def needed_px(settings: Settings, radius_m: float) -> int:
    """The side that holds all that a camera sees from anywhere within the radius."""
    return 2 * math.ceil((radius_m + settings.z_max_m) * settings.pixels_per_metre)


def tile_for(settings: Settings, prior: Pose2, radius_m: float) -> tuple[Pose2, int]:
    """Its middle and side. The more room it has to spare, the coarser the grid that it lies on."""
    (near, wide), needed = sides_px(settings), needed_px(settings, radius_m)
    side_px = near if needed <= near else wide
    spare_px = min(side_px - needed, _GRID_M * settings.pixels_per_metre)
    step_px = 2 ** int(math.log2(max(spare_px, 1)))
    return on_grid(prior, step_px / settings.pixels_per_metre), side_px
