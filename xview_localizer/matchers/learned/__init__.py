"""What the learned matchers share."""

from pathlib import Path

from xview_localizer.config import Config
from xview_localizer.errors import ModelError
from xview_localizer.runtime.bundle import Bundle, load_bundle


def open_bundle(config: Config, published: str) -> Bundle:
    if not config.model:
        raise ModelError(
            f"{config.method} needs weights; download {published}, run `xview model import` on "
            "it, and give the result as the model (docs/models.md)"
        )
    return load_bundle(Path(config.model).expanduser(), config.method)
