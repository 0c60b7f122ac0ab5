"""The compact models' encoder: the first half of a pretrained ResNet-18, and a small U-Net."""

from torch import Tensor, nn

from xview_localizer.matchers.learned.resnet import Basic, ResNet
from xview_localizer.matchers.learned.sampling import resize

TRUNK_WIDTHS, NECK_WIDTHS = (64, 128), (96, 64, 48)


class Trunk(ResNet):
    def __init__(self) -> None:
        super().__init__(Basic, (2, 2), TRUNK_WIDTHS[0])

    def forward(self, images: Tensor) -> list[Tensor]:
        """At strides of 4 and 8."""
        return super().forward(images)[1:]


class _Step(nn.Conv2d):
    """With no batch norm, whose one set of statistics could not serve PIDLoc's two views."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x.relu())


class Neck(nn.Module):
    """It gives the trunk's features the context that they lack."""

    def __init__(self) -> None:
        super().__init__()
        coarse, middle, fine = NECK_WIDTHS
        self.fine_in = nn.Conv2d(TRUNK_WIDTHS[0], fine, 1)
        self.middle_in = nn.Conv2d(TRUNK_WIDTHS[1], middle, 1)
        self.middle_down = nn.Conv2d(fine, middle, 2, 2)
        self.middle_step = _Step(middle)
        self.coarse = nn.Sequential(
            nn.ReLU(), nn.Conv2d(middle, coarse, 3, 2, 1), *(_Step(coarse, k) for k in (1, 2, 1))
        )
        self.middle_up, self.fine_up = nn.Conv2d(coarse, middle, 1), nn.Conv2d(middle, fine, 1)
        self.middle_out = nn.Sequential(_Step(middle), _Step(middle))
        self.fine_out = nn.Sequential(_Step(fine), nn.ReLU(), nn.Conv2d(fine, fine, 1))

    def forward(self, taps: list[Tensor], told: Tensor | None = None) -> list[Tensor]:
        """At strides of 16, 8 and 4. What it is `told` is added to the finest features."""
        fine = self.fine_in(taps[0])
        fine = fine if told is None else fine + told
        middle = self.middle_step(self.middle_in(taps[1]) + self.middle_down(fine.relu()))
        coarse = self.coarse(middle).relu()
        middle = self.middle_out(middle + resize(self.middle_up(coarse), *middle.shape[2:])).relu()
        fine = self.fine_out(fine + resize(self.fine_up(middle), *fine.shape[2:])).relu()
        return [coarse, middle, fine]
