"""Every graph through the real TensorRT-RTX, whose builder needs no GPU. No engine is run.

They have the papers' sizes, but for Loc²'s backbone, which is DINOv2's small one.
"""

import os
import sys
from itertools import islice
from pathlib import Path

import onnx
import pytest
import rules
import torch
from engines import opened
from helpers import run, succeed
from torch.nn import functional
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

from xview_localizer.errors import ModelError
from xview_localizer.matchers.loc2 import settings as loc2
from xview_localizer.matchers.pidloc import settings as pidloc
from xview_localizer.matchers.rho import settings as rho
from xview_localizer.runtime import export, tensorrt
from xview_localizer.runtime.store import parts_of

pytestmark = pytest.mark.tensorrt
RTX = "tensorrt_rtx"
# Those that we use of the operators that NVIDIA lists for TensorRT 10.0, and so for 10.3.
ALLOWED = {
    *("Add", "Cast", "Clip", "Concat", "Conv", "ConvTranspose", "Cos", "Div", "Einsum", "Elu"),
    *("Erf", "Expand", "Gather", "Gemm", "GridSample", "LayerNormalization", "MatMul", "MaxPool"),
    *("Mul", "Neg", "Pad", "ReduceL2", "ReduceMean", "Relu", "Reshape", "Resize", "Sigmoid"),
    *("Sin", "Slice", "Softmax", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze"),
}
PAPERS = {
    "loc2": loc2.Settings(backbone_width=384, backbone_blocks=12),
    "rho": rho.Settings(view_deg=120.0, x_max_m=55.0),
    "pidloc": pidloc.Settings(),
}
GRAPHS = {
    "loc2": ["ground_1232x364", "aerial_504x504", "depth_1232x364"],
    "rho": ["map_256x256", "map_592x592", "view_512x512"],
    "pidloc": ["ground_1248x384", "aerial_640x640", "estimator_0", "estimator_1", "estimator_2"],
}
# Prints how the older, stricter release will sample in each file, or why it refuses the file.
PARSE_IN_1_4 = """
import sys, tensorrt_rtx
from xview_localizer.runtime.tensorrt import parse, sampling_modes
assert tensorrt_rtx.__version__.startswith("1.4.")
for file in sys.argv[1:]:
    _, network, _parser = parse(file, "tensorrt_rtx")
    print(*sampling_modes(network, "tensorrt_rtx"))
"""


@pytest.fixture(scope="module")
def in_1_4():
    assert pytest.importorskip(RTX).__version__.startswith("1.7.")
    if not (folder := os.environ.get("XVIEW_OLDER_RTX")) or not Path(folder).is_dir():
        pytest.skip("XVIEW_OLDER_RTX does not name TensorRT-RTX 1.4's folder; `make test` has one")
    return (sys.executable, "-c", PARSE_IN_1_4), os.environ | {"PYTHONPATH": folder}


def require_fit_for_10_3(path):
    """Returns how many GridSamples it has."""
    model = onnx.load(path, load_external_data=False)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 18)]
    assert sorted({node.op_type for node in model.graph.node} - ALLOWED) == []
    ends = [*model.graph.input, *model.graph.output]
    assert all(dim.dim_value for end in ends for dim in end.type.tensor_type.shape.dim)
    types = {v.name: v.type.tensor_type.elem_type for v in [*model.graph.value_info, *ends]}
    for node in model.graph.node:
        told = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Resize":
            assert (told["mode"], told.get("antialias", 0)) == (b"linear", 0)
        if node.op_type in ("GridSample", "LayerNormalization", "ReduceL2"):
            assert types[node.output[0]] == onnx.TensorProto.FLOAT
        if node.op_type == "Conv" and "fp16" in path.name:
            assert types[node.output[0]] == onnx.TensorProto.FLOAT16
    return sum(node.op_type == "GridSample" for node in model.graph.node)


def require_compiled(path, out):
    samplers = require_fit_for_10_3(path)
    _, network, _parser = tensorrt.parse(path, RTX)
    assert tensorrt.sampling_modes(network, RTX) == ["LINEAR"] * samplers
    tensorrt.build(out, path, RTX)
    assert out.stat().st_size > parts_of(path)[1].stat().st_size / 4
    return samplers


@pytest.mark.parametrize("method", PAPERS)
def test_every_graph_compiles_in_1_7_and_parses_in_1_4(method, in_1_4, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = {}
    if method == "loc2":  # with Depth Anything V2 Small's layers
        DepthAnythingForDepthEstimation(DepthAnythingConfig()).save_pretrained(tmp_path / "depth")
        settings["depth"] = {"source": "network", "model": str(tmp_path / "depth")}
    model = rules.bundle_of(method, PAPERS[method], tmp_path / "bundle")
    matcher = opened((method, model), backend="torch", **settings)
    graphs = [engine.graph(inputs) for engine, inputs in matcher.examples(None)]
    assert [graph.name for graph in graphs] == GRAPHS[method]
    files = [graph.onnx(precision).path for graph in graphs for precision in ("fp32", "fp16")]
    samplers = [require_compiled(file, tmp_path / "engine") for file in files]
    assert sum(samplers) == (4 if method == "rho" else 0)
    printed = succeed(*in_1_4[0], *files, env=in_1_4[1])
    assert [line.split() for line in printed.splitlines()] == [["LINEAR"] * n for n in samplers]


@pytest.mark.parametrize("method", PAPERS)
def test_the_compact_models_compile(method, in_1_4, tmp_path):
    """The ground's graph, which has every layer that the papers' sizes lack."""
    *_, (engine, inputs) = islice(
        opened((method, "compact"), backend="torch").examples(None), 3 if method == "rho" else 1
    )
    require_compiled(engine.graph(inputs).onnx("fp16").path, tmp_path / "engine")


class Bad(torch.nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def forward(self, x):
        return (self.work(x),)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: torch.fft.rfft2(x).abs(),
        lambda x: functional.interpolate(x, (3, 3), mode="bilinear", antialias=True),
    ],
    ids=["DFT", "antialiased Resize"],
)
def test_a_graph_known_to_be_bad_fails_the_list_and_the_builder(in_1_4, tmp_path, work):
    export.export_single(bad := tmp_path / "bad.onnx", Bad(work), [torch.rand(1, 2, 8, 8)])
    with pytest.raises(AssertionError):
        require_compiled(bad, tmp_path / "engine")
    with pytest.raises(ModelError, match=r"TensorRT cannot read it: .*(lugin|Antialias)"):
        tensorrt.build(tmp_path / "engine", bad, RTX)
    assert not (tmp_path / "engine").exists()


def test_the_grid_sample_that_1_4_misreads_at_opset_20_is_refused(in_1_4, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "OPSET", 20)
    sampler = Bad(lambda x: functional.grid_sample(x, x.movedim(1, -1), align_corners=False))
    export.export_single(bad := tmp_path / "bad.onnx", sampler, [torch.rand(1, 2, 8, 8)])
    with pytest.raises(AssertionError):
        require_compiled(bad, tmp_path / "engine")
    assert "reads its GridSample as NEAREST" in run(*in_1_4[0], bad, env=in_1_4[1]).stderr
