"""Loc²'s backbone, of either kind."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from xview_localizer.matchers.learned.compact import Trunk
from xview_localizer.matchers.learned.sampling import imagenet_normalised
from xview_localizer.matchers.loc2.settings import Settings
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.checkpoint import Tensors


class CellTrunk(Trunk):
    """Both of the trunk's levels as one, from RGB between 0 and 1."""

    def forward(self, images: Tensor) -> Tensor:  # type: ignore[override]
        fine, coarse = super().forward(imagenet_normalised(images))
        return torch.cat([functional.max_pool2d(fine, 3, 2, 1), coarse], 1)


def backbone_of(settings: Settings, tensors: Tensors, origin: str) -> nn.Module:
    if settings.compact:
        return fitted(CellTrunk, tensors, origin)
    from xview_localizer.matchers.loc2.backbone import Backbone  # transformers is slow to load

    return Backbone(tensors, settings.backbone_width, settings.backbone_blocks, origin)


def describer(backbone: nn.Module, head: nn.Module, width: int, height: int) -> nn.Module:
    """One of Loc²'s two graphs."""
    if isinstance(backbone, CellTrunk):
        return nn.Sequential(backbone, head)
    from xview_localizer.matchers.loc2.backbone import Backbone, Describer

    assert isinstance(backbone, Backbone)
    return Describer(backbone, head, width, height)
