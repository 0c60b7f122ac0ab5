"""What the training loop needs of a method. Nothing here imports a map or bag library."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from xview_localizer.config import Group
from xview_localizer.matchers.learned.calibration import Scored
from xview_localizer.matchers.learned.recipe import Recipe
from xview_localizer.runtime.bundle import require_shapes
from xview_localizer.runtime.checkpoint import Tensors

Features = dict[str, list[Tensor]]  # the backbone's levels, for each of a sample's pictures


class Marks(NamedTuple):
    losses: dict[str, Tensor]  # each the batch's mean
    errors_m: Sequence[float]  # of each sample's pose; only while validating


class Lesson(nn.Module):
    """A network with its losses. A batch has the samples' tensors stacked under their names."""

    settings_type: ClassVar[type[Group]]
    sampled: ClassVar[set[str]]  # the settings that shape a sample
    loss_names: ClassVar[tuple[str, ...]]
    pictures: ClassVar[tuple[str, ...]]  # a sample's (..., H, W, 3) bytes that the backbone sees
    map_name: ClassVar[str]  # of the one tensor of a sample that is cut from the map
    backbone_prefix: ClassVar[str]
    network: nn.Module

    def __init__(self, settings: Any, recipe: Recipe) -> None:
        super().__init__()
        self.settings, self.recipe = settings, recipe

    def pretrained(self, published: Tensors) -> Tensors:
        """What the backbone takes from a published classifier, under the backbone's own names."""
        ours = self.backbone.state_dict()
        return {name: tensor for name, tensor in published.items() if name in ours}

    @property
    def backbone(self) -> nn.Module:
        return self.network.get_submodule(self.backbone_prefix.rstrip("."))

    def load_backbone(self, tensors: Tensors, origin: str) -> None:
        shapes = {name: each.shape for name, each in self.backbone.state_dict().items()}
        require_shapes(shapes, tensors, origin)
        self.backbone.load_state_dict(tensors)

    def tensors(self) -> Tensors:
        """As a bundle names them."""
        return dict(self.network.state_dict())

    def frozen_features(self, images: Tensor) -> list[Tensor]:
        """The backbone's, of (B, 3, H, W) RGB from 0 to 1."""
        raise NotImplementedError

    def encoded(self, batch: Tensors, features: dict[str, list[Tensor]]) -> Any:
        """The networks' part, in mixed precision: any nest of tensors."""
        raise NotImplementedError

    def marked(self, batch: Tensors, encoded: Any, rng: np.random.Generator) -> Marks:
        """Geometry and losses, in single precision."""
        raise NotImplementedError

    def best_scores(self, batch: Tensors, encoded: Any, on_its_map: bool) -> list[Scored]:
        """What the matcher would score: at the true pose, or else at the best within the prior.

        For a batch of one, at each of several reaches. Empty if the recipe gives nothing to score.
        """
        raise NotImplementedError

    def features_of(self, pictures: Tensor) -> list[Tensor]:
        return self.frozen_features(pictures.flatten(0, -4).movedim(-1, 1) / 255)

    def forward(self, batch: Tensors, cached: Features, rng: np.random.Generator) -> Marks:
        marks: Marks = self._through(self.marked, batch, cached, rng)
        return marks

    def scored(self, batch: Tensors, cached: Features, on_its_map: bool) -> list[Scored]:
        return list(self._through(self.best_scores, batch, cached, on_its_map))

    def _through(
        self, then: Callable[..., Any], batch: Tensors, cached: Features, last: Any
    ) -> Any:
        device = batch[self.map_name].device.type
        kind = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        )
        features = cached or {name: self.features_of(batch[name]) for name in self.pictures}
        features = tree_map_only(Tensor, lambda each: each.to(kind), features)
        encoded = tree_map_only(Tensor, Tensor.float, self.encoded(batch, features))
        with torch.autocast(device, enabled=False):
            return then(batch, encoded, last)

    def wants(self, loss: str) -> bool:
        return self.recipe.losses.get(loss, 1.0) > 0


def mean_losses(each: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Over samples, of which one may lack a loss that it has nothing to say about."""
    names = dict.fromkeys(name for losses in each for name in losses)
    return {n: torch.stack([losses[n] for losses in each if n in losses]).mean() for n in names}
