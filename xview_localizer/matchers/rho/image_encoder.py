"""A ResNet with a feature pyramid. Names are the checkpoints'."""

from torch import Tensor, nn

from xview_localizer.matchers.learned.compact import NECK_WIDTHS, Neck, Trunk
from xview_localizer.matchers.learned.resnet import Bottleneck, ResNet
from xview_localizer.matchers.learned.sampling import imagenet_normalised, resize
from xview_localizer.matchers.rho.settings import Settings


def _unit(channels_in: int, channels: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(channels_in, channels, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())


class PyramidStep(nn.Module):
    def __init__(self, tap_width: int, width: int) -> None:
        super().__init__()
        self.layers = _unit(tap_width, width, 1)

    def forward(self, coarse: Tensor, tap: Tensor) -> Tensor:
        result: Tensor = resize(coarse, *tap.shape[-2:]) + self.layers(tap)
        return result


class Pyramid(nn.Module):
    def __init__(self, tap_widths: list[int], width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(tap_widths[-1], width, 1)
        self.blocks = nn.ModuleList(PyramidStep(tap, width) for tap in tap_widths[-2::-1])
        self.out = _unit(width, width, 3)

    def forward(self, taps: list[Tensor]) -> Tensor:
        x: Tensor = self.first(taps[-1])
        for block, tap in zip(self.blocks, taps[-2::-1], strict=True):
            x = block(x, tap)
        features: Tensor = self.out(x)
        return features


class _ToldRows(nn.Module):
    """A small network cannot work out for itself how far below the horizon each row is."""

    def __init__(self) -> None:
        super().__init__()
        self.neck, self.rows = Neck(), nn.Conv2d(2, NECK_WIDTHS[-1], 1)

    def forward(self, taps: list[Tensor], row_hints: Tensor) -> Tensor:
        features: Tensor = self.neck(taps, self.rows(row_hints))[-1]
        return features


class ImageEncoder(nn.Module):
    """RGB from 0 to 1 to features at the settings' stride."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        if settings.compact:
            self.encoder: ResNet = Trunk()
            self.decoder: nn.Module = _ToldRows()
        else:
            self.encoder = ResNet(Bottleneck, settings.resnet_blocks, settings.resnet_width)
            self.decoder = Pyramid(self.encoder.widths, settings.latent_width)

    def forward(self, images: Tensor, *row_hints: Tensor) -> Tensor:
        features: Tensor = self.decoder(self.encoder(imagenet_normalised(images)), *row_hints)
        return features
