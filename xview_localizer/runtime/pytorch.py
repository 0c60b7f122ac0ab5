"""Networks run by PyTorch itself, which need no export."""

import copy
from typing import Any

import torch
from torch import Tensor

from xview_localizer.errors import ModelError
from xview_localizer.runtime.device import CudaGraph, Run, buffers_like
from xview_localizer.runtime.store import Graph, source_digest


def gpu_name() -> str:
    if not torch.cuda.is_available():
        raise ModelError(
            "PyTorch finds no CUDA GPU" if torch.version.cuda else "PyTorch lacks CUDA"
        )
    major, minor = torch.cuda.get_device_capability()
    return f"{torch.cuda.get_device_name()} (compute {major}.{minor})"


class TorchCpu:
    """The reference that every other back end is compared with."""

    name, device = "torch", torch.device("cpu")
    target = f"PyTorch {torch.__version__} on the CPU"
    precisions: tuple[str, ...] = ("fp32",)

    def load(self, graph: Graph, precision: str) -> tuple[Run, str]:
        return torch.no_grad()(graph.network.__call__), source_digest()


class TorchCuda:
    name, device = "cuda", torch.device("cuda")
    precisions: tuple[str, ...] = ("fp16", "fp32")

    def __init__(self) -> None:
        self.target = f"PyTorch {torch.__version__} on {gpu_name()}"
        self._copies: dict[int, Any] = {}  # graphs that share weights share them on the GPU too

    def load(self, graph: Graph, precision: str) -> tuple[Run, str]:
        network = copy.deepcopy(graph.network, self._copies).to(self.device)

        def work(*inputs: Tensor) -> tuple[Tensor, ...]:
            # A cached cast would be freed while the recorded graph still reads it.
            mixed = torch.autocast("cuda", torch.float16, precision == "fp16", cache_enabled=False)
            with torch.no_grad(), torch.backends.cudnn.flags(True, allow_tf32=False), mixed:
                return tuple(each.float() for each in network(*inputs))

        return CudaGraph(work, buffers_like(graph.inputs)), source_digest()
