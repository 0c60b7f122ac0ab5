"""A GPU's rules, enforced on the CPU. It shows nothing about speed, or about real kernels.

Tensors "on" it are ordinary ones with a mark. Mixing devices fails, transfers back are counted,
streams must wait for one another, and a CUDA graph replays just the calls that it recorded.
"""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from xview_localizer.matchers.learned import views, votes
from xview_localizer.matchers.loc2 import solver
from xview_localizer.matchers.rho.network import Lift
from xview_localizer.runtime import device

CUDA = torch.device("cuda")
# Each of these makes the CPU wait for a value.
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__complex__"}
READS |= {"nonzero", "unique", "masked_select", "linalg_solve", "linalg_inv", "equal", "allclose"}


def tensors_in(*nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


def on_gpu(tensor):
    return "written" in vars(tensor)


class Stream:
    def __init__(self):
        self.cuda_stream, self.clock = id(self), {self: 0}

    def wait_stream(self, other):
        self.clock |= {s: max(t, self.clock.get(s, 0)) for s, t in other.clock.items()}


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.default = self.stream = Stream()
        self.recording, self.name = None, "Imaginary GPU"
        self.transfers_back = self.replays = 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        given = tensors_in(args[0] if name == "__deepcopy__" else args, kwargs)
        away = [each for each in given if on_gpu(each)]
        if name in ("__get__", "__set__"):
            return self._attribute(function, args, away)
        if name in ("to", "cpu"):
            return self._moved(*args, **(kwargs or ({"device": "cpu"} if name == "cpu" else {})))
        if made_here := torch.device(kwargs.get("device") or "cpu").type == "cuda":
            kwargs["device"] = "cpu"
        if not (away or made_here) or name == "_has_compatible_shallow_copy_type":
            return function(*args, **kwargs)
        self._judge(name, args, given)
        result = function(*args, **kwargs)

        def again():
            fresh = tensors_in(function(*args, **kwargs))
            for old, new in zip(tensors_in(result), fresh, strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)

        changed = given[:1] if name == "__setitem__" else tensors_in(result)
        self.launched(again, away if changed else [], changed)
        return result

    def launched(self, again, reads, writes):
        """Work has been done on the current stream, and `again` repeats it."""
        self._await(reads)
        self.stream.clock[self.stream] += 1
        for each in writes:
            each.written = self.stream, self.stream.clock[self.stream]
        if self.recording is not None and writes:
            self.recording.append((again, reads, writes))

    def _await(self, tensors):
        for stream, tick in (each.written for each in tensors):
            assert self.stream.clock.get(stream, 0) >= tick, "read before another stream wrote it"

    def _judge(self, name, args, given):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's memory"
        at_home = [each for each in given if not on_gpu(each) and each.dim()]
        if name in ("__getitem__", "__setitem__"):
            assert on_gpu(args[0]), "a GPU's tensor indexes one on the CPU"
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(t.dtype == torch.bool or not t.dim() for t in tensors_in(index) if on_gpu(t)):
                self._crossing(back=True)
            if at_home or any(isinstance(each, list) for each in index):
                self._crossing(back=False)
        elif name in ("tensor", "new_tensor", "as_tensor"):
            self._crossing(back=False)
        elif name in READS:
            self._await(given)
            self._crossing(back=True)
        else:
            assert not at_home, f"{name} is given tensors from two devices"

    def _crossing(self, back):
        assert self.recording is None, "a CUDA graph cannot record a transfer"
        self.transfers_back += back

    def _attribute(self, function, args, away):
        name = function.__self__.__name__ if hasattr(function.__self__, "__name__") else ""
        if away and name in ("device", "is_cuda"):
            return CUDA if name == "device" else True
        result = function(*args)
        for each in tensors_in(result, args[0]) if away else ():
            each.written = away[0].written
        return result

    def _moved(self, tensor, *args, **kwargs):
        kwargs.pop("copy", None)
        where, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            where = CUDA if on_gpu(args[0]) else where
        going = on_gpu(tensor) if where is None else where.type == "cuda"
        if going != on_gpu(tensor):
            self._await([tensor] if on_gpu(tensor) else [])
            self._crossing(back=not going)
        elif not going or dtype in (None, tensor.dtype):
            return tensor.to(dtype or tensor.dtype)
        result = tensor.to(dtype or tensor.dtype, copy=True)
        if going:
            self.launched(lambda: result.copy_(tensor), [tensor] * on_gpu(tensor), [result])
        return result

    @contextmanager
    def on_stream(self, stream):
        before, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = before

    @contextmanager
    def capture(self, graph, stream, capture_error_mode):
        assert self.recording is None
        assert stream is not self.default
        self.recording = graph.calls
        try:
            with self.on_stream(stream):
                yield
        finally:
            self.recording = None

    def graph(self):
        gpu = self

        class Graph:
            def __init__(self):
                self.calls = []

            def replay(self):
                assert gpu.recording is None, "one graph cannot be launched inside another"
                gpu.replays += 1
                with torch._C.DisableTorchFunction(), torch.no_grad():
                    for again, reads, writes in self.calls:
                        again()
                        gpu.launched(None, reads, writes)

        return Graph()


@contextmanager
def installed(monkeypatch):
    gpu = FakeGpu()
    stand_ins = {
        "is_available": lambda: True,
        "get_device_name": lambda: gpu.name,
        "get_device_capability": lambda: (8, 7),
        "Stream": Stream,
        "current_stream": lambda: gpu.stream,
        "stream": gpu.on_stream,
        "CUDAGraph": gpu.graph,
        "graph": gpu.capture,
        "is_current_stream_capturing": lambda: gpu.recording is not None,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    try:
        with gpu:
            yield gpu
    finally:
        for kept in (
            device._uploaded,
            views.rays_of,
            solver._luck,
            Lift.of,
            votes._disc,
            votes._block,
        ):
            kept.cache_clear()
