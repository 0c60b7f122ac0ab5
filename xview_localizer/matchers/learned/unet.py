"""The VGG U-Net that encodes RHO's map and both of PIDLoc's images, with the checkpoints' names."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from xview_localizer.matchers.learned.sampling import resize

Padding = Literal["zeros", "replicate"]


class Rise(nn.Module):
    def __init__(self, channels_in: int, channels: int, padding: Padding) -> None:
        super().__init__()
        convolution = nn.Conv2d(
            channels_in, channels, 3, padding=1, bias=False, padding_mode=padding
        )
        self.layers = nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        risen: Tensor = self.layers(torch.cat([resize(coarse, *skip.shape[-2:]), skip], 1))
        return risen


class UNet(nn.Module):
    """Sides must divide by 2 for each stage after the first."""

    def __init__(
        self,
        channels_in: int,
        stages: Sequence[tuple[int, int]],  # width, and number of convolutions
        decoder: Sequence[int],
        padding: Padding,
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        for width, count in stages:
            layers: list[nn.Module] = [nn.MaxPool2d(2)] if self.encoder else []
            for _ in range(count):
                layers += [
                    nn.Conv2d(channels_in, width, 3, padding=1, padding_mode=padding),
                    nn.ReLU(),
                ]
                channels_in = width
            self.encoder.append(nn.Sequential(*layers))
        self.widths = [channels_in, *decoder]  # of the levels, from the coarsest
        skips = [width for width, _ in stages[-2::-1]]
        self.decoder = nn.ModuleList(
            Rise(self.widths[k] + skips[k], width, padding) for k, width in enumerate(decoder)
        )

    def skips(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.encoder]

    def levels(self, skips: list[Tensor]) -> list[Tensor]:
        """From the coarsest, each twice the size of the last."""
        levels = [skips[-1]]
        for rise, skip in zip(self.decoder, skips[-2::-1], strict=False):
            levels.append(rise(levels[-1], skip))
        return levels
