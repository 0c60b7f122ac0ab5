"""Training Loc²'s heads: virtual correspondence error, and infoNCE both ways."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from xview_localizer.errors import ConfigError
from xview_localizer.matchers.learned.calibration import Scored
from xview_localizer.matchers.learned.lesson import Lesson, Marks, mean_losses
from xview_localizer.matchers.learned.recipe import Recipe
from xview_localizer.matchers.loc2 import cells, losses, solver
from xview_localizer.matchers.loc2.heads import Heads
from xview_localizer.matchers.loc2.settings import Settings
from xview_localizer.matchers.loc2.trunk import CellTrunk, backbone_of
from xview_localizer.runtime.checkpoint import Tensors, tensors_under

_DENSE_CELLS = 192  # of one picture in one step; neighbours teach much the same


class Loc2Lesson(Lesson):
    settings_type, loss_names = Settings, ("vce", "info_nce")
    sampled = {  # noqa: RUF012
        *("compact", "camera", "image_px", "rows_px", "known_heading", "aerial_px", "aerial_m"),
        *("ahead_m", "max_depth_m", "prior_radius_m"),
    }
    pictures, map_name, backbone_prefix = ("ground", "aerial"), "aerial", "backbone."

    def __init__(self, settings: Settings, recipe: Recipe) -> None:
        super().__init__(settings, recipe)
        if recipe.train_backbone and not settings.compact:
            raise ConfigError("Loc²'s DINOv2 stays frozen; leave out train_backbone")
        self.network = nn.ModuleDict({"backbone": CellTrunk(), "heads": Heads(settings)})
        self._dino: Tensors = {}  # as it came, for transformers renames what it loads

    def pretrained(self, published: Tensors) -> Tensors:
        return super().pretrained(published) if self.settings.compact else published

    def load_backbone(self, tensors: Tensors, origin: str) -> None:
        self.network.add_module("backbone", backbone_of(self.settings, tensors, origin))
        self._dino = {} if self.settings.compact else tensors

    def tensors(self) -> Tensors:
        parts = {"backbone.": self._dino or self.backbone.state_dict()}
        parts["heads."] = tensors_under(super().tensors(), "heads.")
        return {part + name: each for part in parts for name, each in parts[part].items()}

    def frozen_features(self, images: Tensor) -> list[Tensor]:
        return [self.backbone(images)]

    def encoded(self, batch: Tensors, features: dict[str, list[Tensor]]) -> tuple[Tensor, ...]:
        heads = self.network.get_submodule("heads")
        assert isinstance(heads, Heads)
        return *heads.ground(*features["ground"]), *heads.aerial(*features["aerial"])

    def marked(
        self, batch: Tensors, encoded: tuple[Tensor, ...], rng: np.random.Generator
    ) -> Marks:
        aerial_m = cells.tile_points(self.settings, encoded[0].device).to(torch.complex64)
        dustbin, each, errors_m = self.network.get_parameter("heads.dustbin_score"), [], []
        rows = zip(*encoded, batch["points_m"], batch["valid"], batch["truth"], strict=True)
        for ground, aerial, points_m, valid, placing in rows:
            if self.training and self.recipe.dense:
                chosen = torch.tensor(rng.permutation(int(valid.sum())) < _DENSE_CELLS)
                valid = valid.masked_scatter(valid, chosen.to(valid))
            ground_m = torch.view_as_complex(points_m[valid])
            scores = cells.pair_scores(aerial, ground.flatten(1)[:, valid], valid[valid])
            probabilities = cells.pair_probabilities(scores, dustbin)
            fit, pairs = solver.weighted_fit(probabilities, ground_m, aerial_m)
            truth = solver.Similarity(*torch.view_as_complex(placing))
            if self.recipe.dense:
                every = (torch.arange(count, device=scores.device) for count in scores.shape)
                pairs = solver.Pairs(next(every), next(every), pairs.weight)
            each.append({"info_nce": losses.info_nce(scores, pairs, ground_m, aerial_m, truth)})
            if fit.factor.isfinite():
                each[-1]["vce"] = losses.virtual_correspondence_error(fit, truth).float()
            if not self.training:
                if self.settings.ransac:
                    fit, _ = solver.ransac(
                        probabilities, ground_m, aerial_m, not self.settings.compact
                    )
                errors_m.append(float((fit.shift - truth.shift).abs().nan_to_num(torch.inf)))
        return Marks(mean_losses(each), errors_m)

    def best_scores(
        self, batch: Tensors, encoded: tuple[Tensor, ...], on_its_map: bool
    ) -> list[Scored]:
        settings, valid = self.settings, batch["valid"][0]
        scores = cells.pair_scores(encoded[1][0], encoded[0][0], valid)
        votes = cells.votes_of(scores, torch.view_as_complex(batch["points_m"][0]), valid, settings)
        truth = cells.pose_in_tile(*torch.view_as_complex(batch["truth"][0]))
        north_rad = math.pi / 2 * (settings.camera == "panorama")
        prior = truth.new_tensor([-settings.ahead_m, 0, north_rad])
        spans = settings.prior_radius_m, settings.yaw_range_rad
        where = (truth, None) if on_its_map else (prior, spans)
        return list(votes.for_calibration(settings.max_depth_m, *where))


LESSON = Loc2Lesson
