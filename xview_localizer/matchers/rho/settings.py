"""What an OrienterNet or RHO bundle says about its network and its training inputs."""

import math
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from xview_localizer.config import Group


class Settings(Group):
    resnet_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 23, 3)
    resnet_width: PositiveInt = 64
    latent_width: PositiveInt = 128
    matching_width: PositiveInt = 8
    scale_bins: PositiveInt = 33
    map_embedding: PositiveInt = 16
    map_stages: tuple[tuple[PositiveInt, PositiveInt], ...] = (
        (64, 2),
        (128, 2),
        (256, 4),
        (512, 4),
    )
    map_decoder: tuple[PositiveInt, ...] = (128, 64, 64)
    location_prior: bool = True

    view_px: PositiveInt = 512
    view_deg: PositiveFloat = 90.0
    pixels_per_metre: PositiveFloat = 2.0
    z_max_m: PositiveFloat = 32.0
    x_max_m: PositiveFloat = 32.0
    map_m: PositiveFloat = 128.0
    # RHO's release shrinks the merged view by mistake, and weights trained with it expect that.
    merge: Literal["metric", "release"] = "metric"

    @property
    def focal_px(self) -> float:
        return self.view_px / 2 / math.tan(math.radians(self.view_deg / 2))

    @property
    def bev_rows(self) -> int:
        return round(self.z_max_m * self.pixels_per_metre)

    @property
    def bev_half_columns(self) -> int:
        return round(self.x_max_m * self.pixels_per_metre)
