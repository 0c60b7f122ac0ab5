"""A double of TensorRT, whose engines are their ONNX graphs run by ONNX Runtime.

test_tensorrt_double.py holds its members to the real signatures. Like the real thing, it fails by
logging and then returning None or False: it does so for each call that is named in `failing`.
"""

import ctypes
import enum
import gc
import os
import pickle
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from fake_gpu import on_gpu

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

__version__ = "10.3.0"
gpu = None
failing = set()
spoilers = {}  # by precision, a function that makes an engine's outputs wrong
built = []  # each engine's precision

BuilderFlag = enum.IntEnum("BuilderFlag", ["TF32"])
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])
DataType = enum.Enum("DataType", ["FLOAT", "INT32"])
LayerType = enum.Enum("LayerType", ["GRID_SAMPLE"])
_TYPES = {"tensor(float)": DataType.FLOAT, "tensor(int32)": DataType.INT32}


class ILogger:
    Severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING"])


def _fails(logger, call):
    if call in failing:
        logger.log(ILogger.Severity.ERROR, f"{call} went\nwrong")
        logger.log(ILogger.Severity.WARNING, "some chatter")
    return call in failing


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags: int = 0):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        network = SimpleNamespace(num_layers=0, get_layer=None)
        return None if _fails(self._logger, "create_network") else network

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        assert not config._flags
        if _fails(self._logger, "build_serialized_network"):
            return None
        built.append(network.precision)
        return memoryview(pickle.dumps((__version__, network.precision, network.graph)))


class IBuilderConfig:
    def __init__(self):
        self._flags = {BuilderFlag.TF32}

    def clear_flag(self, flag) -> None:
        self._flags.remove(flag)


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._logger = network, logger

    def parse_from_file(self, model: str) -> bool:
        assert isinstance(model, str)
        self._network.graph = onnx.load(model).SerializeToString()
        self._network.precision = model.split(".")[-2]
        return not self.num_errors

    @property
    def num_errors(self):
        return int("parse_from_file" in failing)

    def get_error(self, index: int):
        return [SimpleNamespace(desc=lambda: "parse_from_file went wrong")][index]


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        version, precision, graph = pickle.loads(serialized_engine)
        if _fails(self._logger, "deserialize_cuda_engine") or version != __version__:
            return None
        return ICudaEngine(self._logger, precision, graph)


class ICudaEngine:
    def __init__(self, logger, precision, graph):
        self._logger, self._precision = logger, precision
        self._session = onnxruntime.InferenceSession(graph)
        ends = *self._session.get_outputs(), *self._session.get_inputs()
        self._ends = {end.name: end for end in ends}

    @property
    def num_io_tensors(self):
        return len(self._ends)

    def get_tensor_shape(self, name: str):
        return list(self._ends[name].shape)

    def get_tensor_dtype(self, name: str):
        return _TYPES[self._ends[name].type]

    def create_execution_context(self, strategy=None):
        return None if _fails(self._logger, "create_execution_context") else IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._arrays, self._tensors = engine, {}, {}

    def set_tensor_address(self, name: str, memory: int) -> bool:
        """It sees only raw memory, row by row. The tensor is looked up to follow the streams."""
        end = self._engine._ends[name]
        kind = ctypes.c_float if end.type == "tensor(float)" else ctypes.c_int32
        pointer = ctypes.cast(memory, ctypes.POINTER(kind))
        self._arrays[name] = np.ctypeslib.as_array(pointer, end.shape)
        there = [each for each in gc.get_objects() if type(each) is torch.Tensor and on_gpu(each)]
        self._tensors[name] = [each for each in there if each.data_ptr() == memory]
        assert self._tensors[name], "that is not the GPU's memory"
        return not _fails(self._engine._logger, "set_tensor_address")

    def execute_async_v3(self, stream_handle: int) -> bool:
        assert stream_handle == gpu.stream.cuda_stream != gpu.default.cuda_stream
        session, spoil = self._engine._session, spoilers.get(self._engine._precision, np.asarray)
        given, made = (
            [e.name for e in ends] for ends in (session.get_inputs(), session.get_outputs())
        )

        def run():
            results = session.run(made, {name: self._arrays[name] for name in given})
            for name, result in zip(made, results, strict=True):
                self._arrays[name][...] = spoil(result)

        run()
        gpu.launched(
            run, *([t for n in names for t in self._tensors[n]] for names in (given, made))
        )
        return not _fails(self._engine._logger, "execute_async_v3")
