"""Bundles at the papers' sizes, and main_road's frames as each paper's camera would give them.

DINOv2 and VGG-16 have their real weights. The rest are made by a rule, and localize nothing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from xview_localizer.geometry.camera import Panorama, Pinhole
from xview_localizer.runtime.checkpoint import Tensors
from xview_localizer.sensors.frame import Frame

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("test", "test/learned")]

MODELS = {  # the method, and how its settings differ from its defaults
    "loc2": ("loc2", {}),
    "orienternet": ("rho", {}),
    "rho": ("rho", {"view_deg": 120.0, "x_max_m": 55.0, "merge": "release"}),
    "pidloc": ("pidloc", {}),
}


def write_bundle(name: str, folder: Path) -> None:
    import rules  # which loads every method's libraries, and would count towards each one's memory

    method, changes = MODELS[name]
    trained = _dinov2() if name == "loc2" else _vgg16() if name == "pidloc" else {}
    rules.bundle_of(method, type(rules.SMALL[method])(**changes), folder, trained)


def as_seen_by(name: str, frame: Frame) -> Frame:
    """The real picture, stretched where the paper's camera has another shape."""
    cameras = {"orienternet": Pinhole(512, 512, 256, 256, 255.5, 255.5), "rho": Panorama(1536, 768)}
    if not (camera := cameras.get(name)):
        return frame
    image = cv2.resize(frame.views[0].image, (camera.width, camera.height))
    return replace(frame, views=(replace(frame.views[0], image=image, camera=camera),))


def _dinov2() -> Tensors:
    tensors = load_file(hf_hub_download("facebook/dinov2-large", "model.safetensors"))
    return {f"backbone.{name}": value for name, value in tensors.items()}


def _vgg16() -> Tensors:
    theirs = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    renamed, starts = {}, (0, 4, 9, 16, 23)  # of each stage, in torchvision's one long list
    for name, value in theirs.items():
        if name.startswith("features."):
            _, number, kind = name.split(".")
            stage = sum(start <= int(number) for start in starts) - 1
            renamed[f"extractor.encoder.{stage}.{int(number) - starts[stage]}.{kind}"] = value
    return renamed
