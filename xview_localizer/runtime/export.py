"""A network as a static-shape ONNX graph, in single or in mixed precision."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, RemoveUnusedNodesPass
from torch import Tensor, nn

from xview_localizer.runtime.store import parts_of

# At opset 20, several releases of TensorRT silently read a linear GridSample as nearest.
OPSET = 18
_HALF, _SINGLE = ir.DataType.FLOAT16, ir.DataType.FLOAT
_ALWAYS_HALF = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
# These are half if what they are given is. The rest stay single: norms and means, which overflow,
# and GridSample, whose coordinates need the digits.
_FOLLOWING = {
    *("Add", "Div", "Elu", "Erf", "MaxPool", "Mul", "Relu", "Resize", "Softmax"),
    *("Concat", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


def export_single(out: Path, network: nn.Module, inputs: Sequence[Tensor]) -> None:
    """The same network always gives the same bytes, so that its engines outlive an upgrade."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it misses torchvision, aloud
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own insides
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs),
            dynamo=True,
            opset_version=OPSET,
            optimize=True,
            verbose=False,
        )
    assert program
    model = program.model
    ClearMetadataAndDocStringPass()(model)  # which hold stack traces, with this machine's paths
    for kind, values in (("input", model.graph.inputs), ("output", model.graph.outputs)):
        for number, value in enumerate(values):
            value.name = f"{kind}_{number}"
    _save(model, out)


def export_half(out: Path, single: Path) -> None:
    """Precision is written into the graph, as TensorRT 11 has no flag for it. Ends stay float32."""
    model = ir.load(single)
    graph = model.graph
    converted: dict[tuple[ir.Value, ir.DataType], ir.Value] = {}

    def as_type(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value.dtype != dtype and (value, dtype) not in converted:
            converted[value, dtype] = _converted(graph, value, dtype)
        return converted.get((value, dtype), value)

    for node in list(graph):
        # Resize's further inputs are scales, which are always single.
        given = node.inputs[:1] if node.op_type == "Resize" else node.inputs
        floats = {k: v for k, v in enumerate(given) if v and v.dtype in (_HALF, _SINGLE)}
        dtype = _HALF if _runs_in_half(node.op_type, list(floats.values())) else _SINGLE
        for k, value in floats.items():
            node.replace_input_with(k, as_type(value, dtype))
        for result in node.outputs:
            if result.dtype == _SINGLE:
                result.type = ir.TensorType(dtype)
    for k, result in enumerate(list(graph.outputs)):
        graph.outputs[k] = end = as_type(result, _SINGLE)
        end.name, result.name = result.name, end.name
    graph.sort()
    RemoveUnusedNodesPass()(model)
    _save(model, out)


def _save(model: ir.Model, out: Path) -> None:
    """With the weights in a file beside it, which runtimes map into memory rather than copy."""
    ir.save(model, out, external_data=parts_of(out)[1].name)


def _runs_in_half(operator: str, inputs: list[ir.Value]) -> bool:
    constants = [v.const_value.numpy() for v in inputs if v.const_value is not None]
    computed = {v.dtype for v in inputs if v.const_value is None}
    wanted = operator in _ALWAYS_HALF or (operator in _FOLLOWING and computed == {_HALF})
    return wanted and all(map(_fits_half, constants))


def _fits_half(values: Any) -> bool:
    """An epsilon would become zero, and then guard nothing."""
    largest, limits = float(np.abs(values).max(initial=0)), np.finfo(np.float16)
    return not largest or float(limits.tiny) <= largest <= float(limits.max)


def _converted(graph: ir.Graph, value: ir.Value, dtype: ir.DataType) -> ir.Value:
    name = f"{value.name}_{dtype.short_name()}"
    result = ir.Value(name=name, shape=value.shape, type=ir.TensorType(dtype))
    if value.const_value is None:
        graph.append(ir.node("Cast", [value], {"to": int(dtype)}, outputs=[result]))
    else:
        result.const_value = ir.tensor(value.const_value.numpy().astype(dtype.numpy()), name=name)
        graph.register_initializer(result)
    return result
