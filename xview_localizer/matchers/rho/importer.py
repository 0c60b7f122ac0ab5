"""An OrienterNet or RHO checkpoint as a bundle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from xview_localizer.errors import ModelError
from xview_localizer.matchers.rho.network import Network
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.runtime.bundle import Bundle, Description, fitted
from xview_localizer.runtime.checkpoint import setting, tensors_under

_LICENCE = "CC-BY-NC: these weights are for non-commercial use only."
_STORED = {  # grid sizes are in the training configuration, and not in the tensors
    "z_max_m": "model.z_max",
    "x_max_m": "model.x_max",
    "pixels_per_metre": "model.pixel_per_meter",
}


def convert(content: Mapping[str, Any], path: Path, variant: str, backbone: str) -> Bundle | None:
    """None if this is neither's checkpoint."""
    tensors = tensors_under(content.get("state_dict"), "model.")
    if not any(name.startswith(("map_encoder.", "scale_classifier.")) for name in tensors):
        return None
    if variant not in ("", "metric", "release"):
        raise ModelError(
            f"{path} has no variant {variant}; choose metric or release, or leave it out"
        )
    stored = setting(content, "hyper_parameters.cfg") or setting(content, "hyper_parameters")
    values = {name: _number(stored, key, path) for name, key in _STORED.items()}
    is_rho = any(name.startswith("fusion_") for name in tensors)
    if is_rho:
        values |= {"view_deg": 120.0, "merge": variant or "release"}
    else:
        tensors |= {"fusion_alpha": torch.tensor(0.5), "fusion_beta": torch.tensor(0.5)}
    outputs = tensors.get("map_encoder.encoder.adaptation.0.0.bias")
    values["location_prior"] = outputs is None or outputs.numel() != Settings().matching_width
    origin = f"{'RHO' if is_rho else 'OrienterNet'} {path.name}"
    bundle = Bundle(
        Description(method="rho", origin=origin, licence=_LICENCE, settings=values), tensors
    )
    settings = bundle.description.settings = bundle.settings(Settings).model_dump()
    fitted(lambda: Network(Settings(**settings)), tensors, path.name)
    return bundle


def _number(stored: Any, key: str, path: Path) -> Any:
    value = setting(stored, key)
    if isinstance(value, str) and value.startswith("${"):  # a reference to another setting
        value = setting(stored, value[2:-1])
    if not isinstance(value, int | float):
        raise ModelError(
            f"{path} does not give {key} in its hyper_parameters; use the whole checkpoint"
        )
    return value
