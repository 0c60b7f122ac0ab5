"""The CPU runtimes. Each reports its use to its maker unless stopped before it is imported."""

import os
import sys
from typing import Any

import torch
from torch import Tensor

from xview_localizer.runtime.device import Run
from xview_localizer.runtime.store import Graph


class OpenVino:
    name, device = "openvino", torch.device("cpu")
    precisions: tuple[str, ...]

    def __init__(self) -> None:
        # Without this package, OpenVINO uses a stand-in that sends nothing.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        import openvino

        self._core = openvino.Core()
        processor = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        self.target = f"OpenVINO {openvino.__version__.partition('-')[0]} on {processor}"
        native = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precisions = ("bf16", "fp32") if native else ("fp32",)

    def load(self, graph: Graph, precision: str) -> tuple[Run, str]:
        onnx = graph.onnx("fp32")
        options = {
            "INFERENCE_PRECISION_HINT": {"bf16": "bf16", "fp32": "f32"}[precision],
            "ENABLE_CPU_PINNING": False,  # the cores are shared with the rest of the vehicle
        }
        request = self._core.compile_model(onnx.path, "CPU", options).create_infer_request()

        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            results = request.infer(_arrays(inputs), share_inputs=True)
            return tuple(map(torch.from_numpy, results.to_tuple()))

        return run, onnx.hash


class OnnxRuntime:
    name, device = "onnxruntime", torch.device("cpu")
    precisions: tuple[str, ...] = ("fp32",)

    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self._library, self.target = onnxruntime, f"ONNX Runtime {onnxruntime.__version__}"

    def load(self, graph: Graph, precision: str) -> tuple[Run, str]:
        onnx, options = graph.onnx(precision), self._library.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            session = self._library.InferenceSession(onnx.path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its types share no other base.
            raise RuntimeError(error) from error
        names = [each.name for each in session.get_inputs()]

        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            results = session.run(None, dict(zip(names, _arrays(inputs), strict=True)))
            return tuple(map(torch.from_numpy, results))

        return run, onnx.hash


def _arrays(tensors: tuple[Tensor, ...]) -> list[Any]:
    return [each.contiguous().numpy() for each in tensors]
