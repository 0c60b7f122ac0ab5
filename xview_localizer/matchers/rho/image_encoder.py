"""A ResNet with a feature pyramid. Names are torchvision's and the checkpoints'."""

from torch import Tensor, nn
from torch.nn import functional

from xview_localizer.matchers.learned.sampling import imagenet_normalised, resize
from xview_localizer.matchers.rho.settings import Settings


class Bottleneck(nn.Module):
    def __init__(self, channels_in: int, narrow: int, stride: int = 1) -> None:
        super().__init__()
        wide = 4 * narrow
        self.conv1 = nn.Conv2d(channels_in, narrow, 1, bias=False)
        self.conv2 = nn.Conv2d(narrow, narrow, 3, stride, 1, bias=False)
        self.conv3 = nn.Conv2d(narrow, wide, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(width) for width in (narrow, narrow, wide))
        self.downsample = nn.Sequential()
        if stride > 1 or channels_in != wide:
            self.downsample.extend(
                [nn.Conv2d(channels_in, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)]
            )

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return functional.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, blocks: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        self.widths = [width]
        for number, count in enumerate(blocks):
            narrow = width * 2**number
            first = Bottleneck(self.widths[-1], narrow, 2 if number else 1)
            rest = (Bottleneck(4 * narrow, narrow) for _ in range(count - 1))
            self.add_module(f"layer{number + 1}", nn.Sequential(first, *rest))
            self.widths.append(4 * narrow)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The stem and each layer."""
        stem = self.bn1(self.conv1(images)).relu()
        x = functional.max_pool2d(stem, 3, 2, 1)
        return [stem, *(x := self.get_submodule(f"layer{k}")(x) for k in range(1, 5))]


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


class ImageEncoder(nn.Module):
    """RGB from 0 to 1, with sides that divide by 32, to features at half the size."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.encoder = ResNet(settings.resnet_blocks, settings.resnet_width)
        self.decoder = Pyramid(self.encoder.widths, settings.latent_width)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.decoder(self.encoder(imagenet_normalised(images)))
        return features
