import shutil
import sys

import fake_gpu
import fake_tensorrt
import pytest
import recorded
import rules
from engines import Toy, toy_engine

from xview_localizer.maps.patch import cut_patch
from xview_localizer.maps.sources import open_map
from xview_localizer.runtime import tensorrt
from xview_localizer.runtime.helper import Helper


@pytest.fixture
def gpu(monkeypatch):
    with fake_gpu.installed(monkeypatch) as fake:
        yield fake


@pytest.fixture
def trt(gpu, monkeypatch):
    """The double, as the only TensorRT. It builds in this process, where tests can steer it."""
    for name, value in {"gpu": gpu, "failing": set(), "spoilers": {}, "built": []}.items():
        monkeypatch.setattr(fake_tensorrt, name, value)
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    elsewhere = Helper.run

    def run(helper, work, maker, *arguments):
        if maker.startswith("tensorrt"):
            return work(maker, *arguments)
        return elsewhere(helper, work, maker, *arguments)

    monkeypatch.setattr(Helper, "run", run)
    yield fake_tensorrt
    tensorrt._log.cache_clear()


@pytest.fixture(scope="session")
def exported_toy():
    return toy_engine(backend="torch").graph(Toy.inputs()).onnx("fp16").path.parent


@pytest.fixture
def cache(exported_toy, tmp_path, monkeypatch):
    """The toy's folder in a cache of this test's own, which has only its ONNX graphs."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "cache/xview_localizer/engines" / exported_toy.name
    return shutil.copytree(exported_toy, folder)


@pytest.fixture(scope="session")
def real_frames(main_road):
    """A few, a metre or so apart, with their true poses."""
    _, truth = recorded.reference(main_road)
    return [(frame, truth[frame.stamp_ns]) for frame in recorded.frames(main_road / "bag", 3)]


@pytest.fixture(scope="session")
def patch(learned, main_road):
    return cut_patch([open_map(learned[2])], recorded.reference(main_road)[0], (0.0, 0.0), 200.0)


@pytest.fixture(scope="session")
def depth_model(tmp_path_factory):
    rules.tiny_depth_network().save_pretrained(folder := tmp_path_factory.mktemp("depth"))
    return str(folder)
