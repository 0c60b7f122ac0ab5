"""PIDLoc's graphs: one U-Net for both images, and a pose estimator for each level."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from xview_localizer.matchers.learned.compact import NECK_WIDTHS, Neck, Trunk
from xview_localizer.matchers.learned.sampling import imagenet_normalised
from xview_localizer.matchers.learned.unet import UNet
from xview_localizer.matchers.pidloc.settings import Level, Settings

CANDIDATES = 26
_CANDIDATE_WIDTH, _POSITION_M = 16, 50.0


class Extractor(nn.Module):
    """Heads on a U-Net. Names are SIBCL's, whose heads run from fine to coarse."""

    def skips(self, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def levels(self, skips: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def add_heads(self, settings: Settings, widths: Sequence[int], coarsest_stride: int) -> None:
        fine_first = settings.levels[::-1]
        self.taps = [(coarsest_stride // level.stride).bit_length() - 1 for level in fine_first]
        sizes = [
            (widths[tap], level.channels) for tap, level in zip(self.taps, fine_first, strict=True)
        ]
        self.adaptation = nn.ModuleList(nn.Sequential(nn.Conv2d(a, b, 1)) for a, b in sizes)
        self.uncertainty = nn.ModuleList(nn.Sequential(nn.Conv2d(a, 1, 1)) for a, _ in sizes)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.described(self.skips(imagenet_normalised(images)))

    def described(self, skips: list[Tensor]) -> tuple[Tensor, ...]:
        """Coarse to fine: unit features, with their confidence as one more channel."""
        levels, maps = self.levels(skips), []
        for tap, describe, doubt in zip(self.taps, self.adaptation, self.uncertainty, strict=True):
            features = functional.normalize(describe(levels[tap]), dim=1)
            maps.append(torch.cat([features, torch.sigmoid(-doubt(levels[tap]))], 1))
        return tuple(maps[::-1])


class VggExtractor(UNet, Extractor):
    def __init__(self, settings: Settings) -> None:
        super().__init__(3, settings.stages, settings.decoder, "zeros")
        self.add_heads(settings, self.widths, 2 ** (len(settings.stages) - 1))


class CompactExtractor(Extractor):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.encoder, self.neck = Trunk(), Neck()
        self.add_heads(settings, NECK_WIDTHS, 16)

    def skips(self, x: Tensor) -> list[Tensor]:
        return list(self.encoder(x))

    def levels(self, skips: list[Tensor]) -> list[Tensor]:
        return list(self.neck(skips))


def _layer(width_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width_in, width), nn.LayerNorm(width), nn.ReLU())


class Estimator(nn.Module):
    """The spatially aware estimator, with the gains of the branches that feed it."""

    def __init__(self, level: Level, points: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.ones(3))
        self.narrow = nn.Linear(level.channels, _CANDIDATE_WIDTH, bias=False)
        self.embed = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32))
        width = 2 * level.channels + 3 + CANDIDATES * _CANDIDATE_WIDTH + 32
        self.each_point = nn.Sequential(_layer(width, 128), _layer(128, 32))
        self.across_points = nn.Sequential(nn.Linear(points, 256), nn.ReLU(), nn.Linear(256, 32))
        update = nn.Linear(256, 3)
        nn.init.zeros_(update.weight)
        nn.init.zeros_(update.bias)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(32 * 32, 256), nn.ReLU(), update)

    def forward(
        self, p: Tensor, i: Tensor, d: Tensor, points_m: Tensor, present: Tensor
    ) -> tuple[Tensor]:
        """Branches are (B, points, ...). The update is in units of the level's step."""
        branches = [self.gains[0] * p, self.gains[1] * self.narrow(i).flatten(2), self.gains[2] * d]
        x = self.each_point(torch.cat([*branches, self.embed(points_m / _POSITION_M)], 2))
        return (2 * torch.tanh(self.head(self.across_points((x * present[..., None]).mT))),)


class Network(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.extractor = (CompactExtractor if settings.compact else VggExtractor)(settings)
        levels = settings.levels if settings.has_estimator else ()
        self.estimators = nn.ModuleList(Estimator(level, settings.points) for level in levels)
