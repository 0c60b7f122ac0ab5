"""SIBCL's feature extractor as a PIDLoc bundle that solves by Levenberg-Marquardt."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xview_localizer.matchers.pidloc.network import Network
from xview_localizer.matchers.pidloc.settings import Settings
from xview_localizer.runtime.bundle import Bundle, Description, fitted
from xview_localizer.runtime.checkpoint import tensors_under

_LICENCE = "The SIBCL weights have no licence statement of their own; their authors' code is MIT."
_PARTS = "encoder.", "decoder.", "adaptation.", "uncertainty."


def convert(content: Mapping[str, Any], path: Path, variant: str, backbone: str) -> Bundle | None:
    """None if this is not a SIBCL checkpoint."""
    extractor = tensors_under(content.get("model"), "extractor.")
    tensors = {
        f"extractor.{name}": value for name, value in extractor.items() if name.startswith(_PARTS)
    }
    if not tensors:
        return None
    # It was trained on priors 5 m off along each axis, and 15°.
    settings = Settings(has_estimator=False, prior_radius_m=7.0, prior_yaw_deg=15.0)
    fitted(lambda: Network(settings), tensors, path.name)
    origin = f"SIBCL {path.name}"
    return Bundle(
        Description(
            method="pidloc", origin=origin, licence=_LICENCE, settings=settings.model_dump()
        ),
        tensors,
    )
