"""Whole matchers on a GPU: an imitation of one everywhere, and the real thing where it exists."""

from dataclasses import replace

import cv2
import pytest
import rules
import torch
from engines import opened, require_same_poses, searched, tracked

from xview_localizer.errors import ModelError
from xview_localizer.geometry.camera import Panorama
from xview_localizer.runtime.backends import choose_backends
from xview_localizer.runtime.device import CudaGraph, fetch

pytestmark = pytest.mark.real_data


def require_one_transfer_a_frame(gpu, matcher, patch, real_frames):
    frame, pose = real_frames[-1]
    for region in (tracked(pose), searched(pose)):
        gpu.transfers_back = gpu.replays = 0
        matcher.match(frame, patch, region)
        assert gpu.transfers_back == 1
        assert gpu.replays


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_the_gpu_path_gives_the_cpus_poses(learned, patch, real_frames, gpu, trt, backend):
    matcher = opened(learned, backend=backend, precision="fp32")
    require_same_poses(matcher, opened(learned, backend="torch"), patch, real_frames[:2])
    require_one_transfer_a_frame(gpu, matcher, patch, real_frames)


def test_and_with_the_compact_models(learned, patch, real_frames, gpu):
    shipped = learned[0], "compact"
    matcher, reference = (
        opened(shipped, backend=each, precision="fp32") for each in ("cuda", "torch")
    )
    require_same_poses(matcher, reference, patch, real_frames[:1])
    require_one_transfer_a_frame(gpu, matcher, patch, real_frames)


def test_fp16_graphs_run_and_pass_their_checks(learned, gpu, trt):
    """The double computes them with more digits than a GPU does, so this shows only their logic."""
    (matcher := opened(learned)).warm_up()
    ways = matcher.runtime.ways().items()
    assert {way for name, way in ways if "estimator" not in name} == {"tensorrt in fp16"}


@pytest.mark.parametrize("learned", ["pidloc"], indirect=True)
def test_activating_again_frees_nothing_that_a_graph_points_into(learned, patch, real_frames, gpu):
    matcher, (frame, pose) = opened(learned, backend="cuda"), real_frames[0]
    matcher.match(frame, patch, tracked(pose))
    before = dict(matcher.runtime.ready)
    matcher.warm_up()
    assert all(matcher.runtime.ready[name] is ready for name, ready in before.items())


def test_and_with_the_other_solvers_and_cameras(
    learned, patch, real_frames, depth_model, gpu, tmp_path
):
    method, model, _ = learned
    settings = {"loc2.solver": "ransac", "pidloc.solver": "lm"}
    if method != "rho":
        settings["depth"] = {"source": "network", "model": depth_model}
    else:
        model = rules.small_bundle("rho", tmp_path, merge="release", view_deg=120.0, view_px=128)
        settings["rho.rotations"] = 16
        real_frames = [(as_panorama(frame), pose) for frame, pose in real_frames]
    matcher, reference = (
        opened((method, model), backend=backend, **settings) for backend in ("cuda", "torch")
    )
    require_same_poses(matcher, reference, patch, real_frames[:1])
    require_one_transfer_a_frame(gpu, matcher, patch, real_frames)


def as_panorama(frame):
    image = cv2.resize(frame.views[0].image, (512, 256))
    return replace(frame, views=(replace(frame.views[0], image=image, camera=Panorama(512, 256)),))


def test_the_imitation_catches_what_a_gpu_would(gpu):
    there = torch.arange(3.0, device="cuda")
    with pytest.raises(AssertionError, match="two devices"):
        there + torch.ones(3)
    with pytest.raises(AssertionError, match="cannot record a transfer"):
        CudaGraph(lambda x: (x * float(x[0]),), [there])
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(AssertionError, match="stream"):
        there + 1
    gpu.transfers_back = 0
    mixed = there > 0, there.double(), "text", there[1], 1j * there
    assert [
        torch.equal(a, b.cpu()) for a, b in zip(fetch(mixed), mixed, strict=True) if a != "text"
    ] == [True] * 4
    assert gpu.transfers_back == 1 + 4


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_on_a_real_gpu(learned, patch, real_frames, backend):
    try:
        choose_backends(backend)
    except ModelError as error:
        pytest.skip(str(error))
    exact = opened(learned, backend=backend, precision="fp32")
    require_same_poses(exact, opened(learned, backend="torch"), patch, real_frames)
    quick, (frame, pose) = opened(learned, backend=backend), real_frames[0]
    assert quick.match(frame, patch, tracked(pose)).modes
    assert f"{backend} in fp16" in quick.runtime.ways().values()
