"""DINOv2, from transformers. Bundles keep its tensors under the names that the model hub uses."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Config, Dinov2Model
from transformers.utils import logging

from xview_localizer.matchers.loc2.settings import PATCH_PX
from xview_localizer.runtime.bundle import require_shapes
from xview_localizer.runtime.checkpoint import Tensors

_TABLE_CELLS, _HEAD_WIDTH = 37, 64
_HUB_NAMES = (  # from those of the original release
    (r"^(cls|mask)_token", r"embeddings.\1_token"),
    (r"^pos_embed", "embeddings.position_embeddings"),
    (r"^patch_embed\.proj", "embeddings.patch_embeddings.projection"),
    (r"^norm\.", "layernorm."),
    (r"^blocks\.", "encoder.layer."),
    (r"attn\.proj", "attention.output.dense"),
    (r"ls(\d)\.gamma", r"layer_scale\1.lambda1"),
)


def with_hub_names(tensors: Tensors) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        for old, new in _HUB_NAMES:
            name = re.sub(old, new, name)
        if "attn.qkv" in name:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=False):
                renamed[name.replace("attn.qkv", f"attention.attention.{part}")] = third
        else:
            renamed[name] = tensor
    return renamed


def tensor_shapes(width: int, blocks: int) -> dict[str, tuple[int, ...]]:
    """transformers renames its modules between releases, but always loads these."""
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, _TABLE_CELLS**2 + 1, width),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (width, 3, PATCH_PX, PATCH_PX),
        "layernorm": (width,),
    }
    for block in (f"encoder.layer.{number}" for number in range(blocks)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = width, width
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        for k in "12":
            layers[f"{block}.norm{k}"] = shapes[f"{block}.layer_scale{k}.lambda1"] = (width,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


class Backbone(nn.Module):
    def __init__(self, tensors: Tensors, width: int, blocks: int, origin: str) -> None:
        super().__init__()
        require_shapes(tensor_shapes(width, blocks), tensors, origin)
        config = Dinov2Config(
            hidden_size=width,
            num_hidden_layers=blocks,
            num_attention_heads=max(width // _HEAD_WIDTH, 1),
            image_size=_TABLE_CELLS * PATCH_PX,
            patch_size=PATCH_PX,
        )
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self.model: Any = Dinov2Model.from_pretrained(
            None, config=config, state_dict=tensors, dtype=torch.float32
        )

    def forward(self, images: Tensor, positions: Tensor | None = None) -> Tensor:
        """RGB from 0 to 1, and not normalised, for the heads were trained so."""
        embeddings = self.model.embeddings
        rows, columns = (side // PATCH_PX for side in images.shape[-2:])
        positions = self.position_table(rows, columns) if positions is None else positions
        first = embeddings.cls_token.expand(len(images), -1, -1)
        tokens = torch.cat([first, embeddings.patch_embeddings(images)], 1)
        tokens = self.model.encoder(tokens + positions).last_hidden_state
        features: Tensor = self.model.layernorm(tokens)[:, 1:]
        return features.mT.reshape(len(images), -1, rows, columns)

    def position_table(self, rows: int, columns: int) -> Tensor:
        """The original resizes by a factor a tenth of a cell too large; transformers does not."""
        table: Tensor = self.model.embeddings.position_embeddings
        if rows == columns == _TABLE_CELLS:
            return table
        factors = (rows + 0.1) / _TABLE_CELLS, (columns + 0.1) / _TABLE_CELLS
        grid = table[:, 1:].mT.reshape(1, -1, _TABLE_CELLS, _TABLE_CELLS)
        resized = functional.interpolate(grid, scale_factor=factors, mode="bicubic")
        return torch.cat([table[:, :1], resized.flatten(2).mT], 1)


class Describer(nn.Module):
    """One of Loc²'s two graphs: the backbone and a head, at one size of picture."""

    positions: Tensor

    def __init__(self, backbone: Backbone, head: nn.Module, width: int, height: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        # Resized once, and outside the graph: TensorRT 10 promises no cubic resizing.
        table = backbone.position_table(height // PATCH_PX, width // PATCH_PX)
        self.register_buffer("positions", table.detach().clone())

    def forward(self, images: Tensor) -> Any:
        return self.head(self.backbone(images, self.positions))
