"""`xview model export`, `build` and `check`."""

import onnx
import pytest
import rules
from engines import opened

from xview_localizer.geometry.camera import KITTI
from xview_localizer.matchers.rho import rig

CAMERA = "--camera", f"{KITTI.width},{KITTI.height},{KITTI.fx}"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return rules.small_bundle("rho", tmp_path_factory.mktemp("bundle"))


def test_export_writes_every_graph_in_both_precisions(command, bundle, tmp_path, capsys):
    assert not command("model", "export", bundle, *CAMERA, "--out", tmp_path)
    names = "map_256x256", "map_592x592", "view_448x160"
    files = [tmp_path / f"{name}.{bits}.onnx" for name in names for bits in ("fp16", "fp32")]
    assert capsys.readouterr().out.split() == list(map(str, files))
    for half, single in zip(files[::2], files[1::2], strict=True):
        for file, kind in ((half, onnx.TensorProto.FLOAT16), (single, onnx.TensorProto.FLOAT)):
            onnx.checker.check_model(file, full_check=True)
            kernels = [each for each in onnx.load(file).graph.initializer if len(each.dims) == 4]
            assert {each.data_type for each in kernels} == {kind}


@pytest.mark.real_data
def test_build_prepares_what_the_camera_needs_and_check_measures_again(
    command, bundle, real_frames, capsys, trt, gpu
):
    gpu.name = "Imaginary GPU of its own"  # so that no other test meets these verdicts
    assert not command("model", "build", bundle, *CAMERA)
    printed = capsys.readouterr().out
    assert printed.startswith("Back end: tensorrt (tensorrt 10.3.0 on Imaginary GPU")
    assert printed.count("tensorrt in fp16  agreement ") == printed.count(" ms\n") == 3

    matcher, built = opened(("rho", bundle)), len(trt.built)
    matcher.warm_up()
    matcher.lift(
        rig.network_views(real_frames[0][0].views, matcher.settings, matcher.runtime.device)
    )
    assert len(trt.built) == built

    trt.spoilers |= dict.fromkeys(("fp16", "fp32"), lambda x: -x)
    assert not command("model", "build", bundle, *CAMERA)
    assert "map_256x256 runs on cuda instead" in command("model", "check", bundle, *CAMERA)
    assert "map_256x256 is refused" in command("model", "check", bundle, "--backend", "tensorrt")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--camera", "1242,375"), "--camera is '1242,375'; give pixels, such as"),
        (("--camera", "1242,375,nan"), "give pixels"),
        (("--backend", "tpu"), "backend is 'tpu'"),
        (("--backend", "tensorrt"), "the backend tensorrt is not available"),
    ],
)
def test_bad_options_get_one_line(command, bundle, options, cause, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert cause in command("model", "build", bundle, *options)


@pytest.mark.real_data
@pytest.mark.parametrize("learned", ["rho"], indirect=True)
def test_replay_stops_at_a_refused_engine(
    command, learned, camera_drive, tmp_path, trt, monkeypatch
):
    monkeypatch.setattr(trt, "__version__", "10.4.0")
    trt.failing.add("build_serialized_network")
    method, model, map_path = learned
    options = "--map", map_path, "--method", method, "--model", model, "--backend", "tensorrt"
    error = command("replay", camera_drive / "drive.mcap", *options, "--out", tmp_path / "out")
    assert error.startswith("xview: map_592x592 is refused, as tensorrt in fp32 failed")
    assert not (tmp_path / "out").exists()
