"""What an OrienterNet or RHO bundle says about its network and its training inputs."""

import math
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from xview_localizer.config import Group
from xview_localizer.geometry.camera import Pinhole
from xview_localizer.matchers.learned.calibration import Calibration
from xview_localizer.matchers.learned.compact import NECK_WIDTHS


class Settings(Group):
    compact: bool = False  # the compact encoder, in place of the ResNet below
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
    view_rows_px: PositiveInt | None = None  # fewer than its columns, about the horizon
    view_deg: PositiveFloat = 90.0
    pixels_per_metre: PositiveFloat = 2.0
    z_max_m: PositiveFloat = 32.0
    x_max_m: PositiveFloat = 32.0
    map_m: PositiveFloat = 128.0
    # RHO's release shrinks the merged view by mistake, and weights trained with it expect that.
    # With `summed`, the views' scores add up rather than being averaged.
    merge: Literal["metric", "release", "summed"] = "metric"
    max_rotations: int = Field(default=720, ge=8, multiple_of=4)
    calibration: Calibration | None = None  # which training measures

    @model_validator(mode="after")
    def _fits_its_encoder(self) -> "Settings":
        if self.compact and self.latent_width != NECK_WIDTHS[-1]:
            raise ValueError(f"a compact model's latent_width is {NECK_WIDTHS[-1]}")
        return self

    @property
    def stride(self) -> int:
        return 4 if self.compact else 2

    @property
    def largest_px(self) -> tuple[int, int]:
        return self.view_px, self.view_rows_px or self.view_px

    @property
    def multiple_px(self) -> int:
        return 16 if self.compact else 32

    @property
    def focal_px(self) -> float:
        return self.view_px / 2 / math.tan(math.radians(self.view_deg / 2))

    @property
    def lens(self) -> Pinhole:
        """Of each of the views that a panorama is split into."""
        (width, height), focal_px = self.largest_px, self.focal_px
        return Pinhole(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)

    @property
    def bev_rows(self) -> int:
        return round(self.z_max_m * self.pixels_per_metre)

    @property
    def bev_half_columns(self) -> int:
        return round(self.x_max_m * self.pixels_per_metre)
