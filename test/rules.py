"""Weights and inputs that anyone can make again from a name, and bundles made of them."""

import math
import zlib

import numpy as np
import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

from xview_localizer.matchers.loc2 import backbone, heads
from xview_localizer.matchers.loc2.settings import Settings as Loc2Settings
from xview_localizer.matchers.pidloc import network as pidloc_network
from xview_localizer.matchers.pidloc.settings import Level
from xview_localizer.matchers.pidloc.settings import Settings as PidlocSettings
from xview_localizer.matchers.rho import network as rho_network
from xview_localizer.matchers.rho.settings import Settings as RhoSettings
from xview_localizer.runtime.bundle import Bundle, Description, save_bundle


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def blocks(name, shape, side):
    *lead, height, width = shape
    coarse = noise(name, (*lead, math.ceil(height / side), math.ceil(width / side)))
    return coarse.repeat(side, -2).repeat(side, -1)[..., :height, :width]


def picture(name, shape):
    return tensor(0.5 + 0.35 * blocks(name, shape, 16) + 0.15 * noise(f"{name}.fine", shape))


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


def weight(name, shape):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if not shape:
        offset, gain = 0.5, 0.25
    elif name.endswith(("bias", "running_mean")):
        offset, gain = 0, 0.1
    elif name.endswith(("bn3.weight", "gamma")):
        offset, gain = 0.2, 0.05
    elif len(shape) == 1:
        offset, gain = 1, 0.25
    elif "embeddings" in name or name.endswith(("pos_embed", "_token")):
        offset, gain = 0, 1
    else:
        offset, gain = 0, math.sqrt(4 / math.prod(shape[1:]))
    return tensor((offset + gain * noise(name, shape)) * (100 if "output_layer" in name else 1))


def weights(shapes, prefix=""):
    return {prefix + name: weight(prefix + name, tuple(shape)) for name, shape in shapes.items()}


def shapes_of(make, *arguments):
    with torch.device("meta"):
        return {name: value.shape for name, value in make(*arguments).state_dict().items()}


SMALL = {
    "loc2": Loc2Settings(
        backbone_width=16, backbone_blocks=1, head_widths=(16,), image_px=(616, 182), aerial_px=252
    ),
    "rho": RhoSettings(
        resnet_blocks=(1, 1, 1, 1),
        resnet_width=4,
        latent_width=8,
        map_embedding=2,
        map_stages=((4, 1), (4, 1)),
        map_decoder=(4,),
    ),
    "pidloc": PidlocSettings(
        stages=((4, 1),) * 4,
        decoder=(4, 4),
        levels=(
            Level(stride=8, channels=6, step_m=8, step_deg=4),
            Level(stride=2, channels=4, step_m=1, step_deg=1),
        ),
        points=256,
        iterations=2,
        image_px=(624, 192),
        aerial_px=320,
        metres_per_pixel=0.39,
    ),
}


def small_bundle(method, folder, **changes):
    """A small network with rule-made weights. It localizes nothing."""
    return bundle_of(method, SMALL[method].model_copy(update=changes), folder)


def bundle_of(method, settings, folder, trained=()):
    """Rule-made weights, but for any that `trained` gives."""
    if method == "loc2":
        frozen = backbone.tensor_shapes(settings.backbone_width, settings.backbone_blocks)
        tensors = {} if trained else weights(frozen, "backbone.")
        tensors |= weights(shapes_of(heads.Heads, settings), "heads.")
    else:
        tensors = weights(
            shapes_of({"rho": rho_network, "pidloc": pidloc_network}[method].Network, settings)
        )
    description = Description(
        method=method, origin="a test", licence="none", settings=settings.model_dump()
    )
    save_bundle(Bundle(description, tensors | dict(trained)), folder)
    return str(folder)


def tiny_depth_network(kind="metric"):
    backbone = Dinov2Config(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
        patch_size=14,
    )
    config = DepthAnythingConfig(
        backbone_config=backbone,
        depth_estimation_type=kind,
        max_depth=8 if kind == "metric" else 1,
        reassemble_hidden_size=8,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
        head_hidden_size=4,
    )
    network = DepthAnythingForDepthEstimation(config).eval()
    network.load_state_dict(weights({k: v.shape for k, v in network.state_dict().items()}))
    return network
