"""ResNets, with torchvision's names."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class Bottleneck(nn.Module):
    growth = 4

    def __init__(self, channels_in: int, narrow: int, stride: int = 1) -> None:
        super().__init__()
        wide = self.growth * narrow
        self.conv1 = nn.Conv2d(channels_in, narrow, 1, bias=False)
        self.conv2 = nn.Conv2d(narrow, narrow, 3, stride, 1, bias=False)
        self.conv3 = nn.Conv2d(narrow, wide, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(width) for width in (narrow, narrow, wide))
        self.downsample = _shortcut(channels_in, wide, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return functional.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class Basic(nn.Module):
    growth = 1

    def __init__(self, channels_in: int, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels_in, channels, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)
        self.downsample = _shortcut(channels_in, channels, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return functional.relu(y + self.downsample(x))


def _shortcut(channels_in: int, channels: int, stride: int) -> nn.Sequential:
    if stride == 1 and channels_in == channels:
        return nn.Sequential()
    projection = nn.Conv2d(channels_in, channels, 1, stride, bias=False)
    return nn.Sequential(projection, nn.BatchNorm2d(channels))


class ResNet(nn.Module):
    def __init__(self, block: type[Basic | Bottleneck], counts: Sequence[int], width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        self.widths, self.layers = [width], [f"layer{k + 1}" for k in range(len(counts))]
        for number, (name, count) in enumerate(zip(self.layers, counts, strict=True)):
            narrow = width * 2**number
            first = block(self.widths[-1], narrow, 2 if number else 1)
            rest = (block(block.growth * narrow, narrow) for _ in range(count - 1))
            self.add_module(name, nn.Sequential(first, *rest))
            self.widths.append(block.growth * narrow)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The stem and each layer, from normalised pictures."""
        stem = self.bn1(self.conv1(images)).relu()
        x = functional.max_pool2d(stem, 3, 2, 1)
        return [stem, *(x := self.get_submodule(name)(x) for name in self.layers)]
