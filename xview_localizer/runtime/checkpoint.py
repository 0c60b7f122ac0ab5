"""Reading a PyTorch checkpoint without running any code from it."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import safetensors.torch
import torch

from xview_localizer.errors import ModelError

Tensors = dict[str, torch.Tensor]
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
}


class _Inert(dict[Any, Any]):
    """Stands in for any other class or function that a file names. It only holds data."""

    state: Any = None

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def append(self, _: Any) -> None:
        pass

    extend = add = append


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if allowed := _ALLOWED.get((module, name)):
            # A wrapper, so that the file cannot set attributes of the real thing.
            return lambda *arguments: allowed(*arguments)  # type: ignore[operator]
        return type("Inert", (_Inert,), {})


def _load(file: BinaryIO, **options: Any) -> Any:
    return _Unpickler(file, **options).load()


def read_checkpoint(path: Path) -> Mapping[str, Any]:
    """Tensors and plain data. Tensors-only loading would refuse Lightning's settings."""
    if not path.is_file():
        raise ModelError(f"there is no checkpoint at {path}; give the downloaded file")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("constants.pkl") for name in archive.namelist()):
                    raise ValueError("it is a TorchScript program")
        inert = SimpleNamespace(__name__="inert", Unpickler=_Unpickler, load=_load)
        content = torch.load(path, "cpu", inert, weights_only=False)
        if not isinstance(content, Mapping):
            raise ValueError("it holds no named tensors")
    except Exception as error:  # A damaged pickle can fail in any way at all.
        cause = " ".join(str(error).split())[:120]
        raise ModelError(
            f"cannot read {path} as a checkpoint ({cause}); download it again"
        ) from error
    return content


def backbone_file(backbone: str, remedy: str) -> Path:
    """A file, a folder or a name on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download

    path = Path(backbone).expanduser()
    if path.exists():
        return path / "model.safetensors" if path.is_dir() else path
    try:
        return Path(hf_hub_download(backbone, "model.safetensors"))
    except Exception as error:  # The hub's client has a type for each way that a network fails.
        raise ModelError(
            f"the backbone {backbone} is no file here and cannot be downloaded "
            f"({type(error).__name__}); {remedy}"
        ) from error


def tensors_under(content: Any, prefix: str = "") -> Tensors:
    items = content.items() if isinstance(content, Mapping) else ()
    return {
        name.removeprefix(prefix): value
        for name, value in items
        if isinstance(name, str) and name.startswith(prefix) and isinstance(value, torch.Tensor)
    }


def setting(settings: Any, dotted_name: str) -> Any:
    """A value from plain or OmegaConf settings; None if there is none."""

    def bare(node: Any) -> Any:
        state = node.state if isinstance(node, _Inert) else None
        return state.get("_content", state.get("_val", node)) if isinstance(state, dict) else node

    value = settings
    for key in dotted_name.split("."):
        value = bare(value).get(key) if isinstance(bare(value), Mapping) else None
    return bare(value)
