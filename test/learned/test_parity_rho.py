import math

import numpy as np
import pytest
import rules
import torch
from parity import Case, manifest, probe_indices
from scipy.spatial.transform import Rotation
from torch.nn import functional

from xview_localizer.config import Config
from xview_localizer.geometry.camera import BODY_FROM_OPTICAL, Pinhole
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.maps.classes import cut_classes
from xview_localizer.maps.sources import open_map
from xview_localizer.matchers import import_checkpoint, make_matcher
from xview_localizer.matchers.learned import views
from xview_localizer.matchers.rho import rig, templates, volume
from xview_localizer.runtime.checkpoint import read_checkpoint, setting
from xview_localizer.sensors.frame import View

pytestmark = pytest.mark.parity
CASES = {  # camera, map side, border and rotations
    ("orienternet", "small"): (Pinhole(128, 96, 64, 66, 61.5, 47.5), 64, 4, 16),
    ("orienternet", "full"): (Pinhole(512, 512, 256, 256, 255.5, 255.5), 256, 62, 256),
    ("rho", "small"): (Pinhole(128, 128, 36, 38, 63.5, 63.5), 64, 4, 16),
    ("rho", "full"): (Pinhole(512, 512, 147.8, 147.8, 255.5, 255.5), 256, 62, 256),
}


@pytest.fixture(scope="module", params=["orienternet", "rho"])
def imported(request, shared, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp(request.param), request.param
    model = {
        "z_max": 32,
        "x_max": 55 if name == "rho" else 32,
        "pixel_per_meter": "${data.pixel_per_meter}",
    }
    settings = {"model": model, "data": {"pixel_per_meter": 2}}
    tensors = rules.weights(manifest(shared, f"{name}/manifest.json"))
    torch.save(
        {
            "state_dict": tensors,
            "hyper_parameters": settings if name == "rho" else {"cfg": settings},
        },
        folder / "last.ckpt",
    )
    import_checkpoint(folder / "last.ckpt", folder / "bundle", "", "")
    return name, make_matcher(Config(method="rho", backend="torch", model=str(folder / "bundle")))


def record_stages(case, network):
    resnet = network.image_encoder.encoder
    modules = {
        name: network.get_submodule(name)
        for name in case.stages
        if name.startswith(("map_encoder.", "image_encoder.", "bev_net."))
    }
    modules |= {f"resnet.layer{k}": resnet.get_submodule(f"layer{k}") for k in range(1, 5)}
    modules |= {"image_features": network.image_encoder, "scale_logits": network.scale_classifier}
    seen = {name: case.record(module) for name, module in modules.items()}
    seen["resnet.stem"] = case.record(resnet.bn1, lambda _, output: output.relu())
    seen["bev_sampled"] = case.record(network.bev_net, lambda inputs, _: inputs[0])
    return seen


def check_templates(case, prefix, made, bins):
    """Only the probed values are kept, as all of the templates would take gigabytes."""
    quarter, counts = made.at(torch.arange(bins // 4, dtype=torch.float64) * math.tau / bins)
    case.check(f"{prefix}valid_count", counts.repeat(4))
    shape = case.stages[f"{prefix}templates"]["shape"][1:]
    # We leave out a border that is all zero.
    quarter = functional.pad(quarter, (shape[-1] // 2 - made.half_px,) * 4)
    assert list(quarter.shape[1:]) == shape[1:]
    probes = zip(*np.unravel_index(probe_indices(math.prod(shape)), shape), strict=True)
    values = [
        np.rot90(quarter[k % len(quarter), c].numpy(), -(k // len(quarter)))[v, u]
        for k, c, v, u in probes
    ]
    case.compare(f"{prefix}templates", np.array(values))


def check_output(case, log_p):
    bins, side, _ = log_p.shape
    theirs, p = log_p.permute(1, 2, 0), log_p.double().exp()
    case.check("log_probs", theirs, 1e-3)
    case.check("log_probs_position", log_p.logsumexp(0), 1e-3)
    case.check("log_probs_yaw", log_p.logsumexp((1, 2)), 1e-3)
    top = theirs.flatten().topk(16)
    case.check("top16_log_prob", top.values, 1e-3)
    assert theirs.flatten()[case.given("top16_index").long()] == pytest.approx(top.values, abs=1e-3)
    v, u, k = np.unravel_index(int(top.indices[0]), theirs.shape)
    case.check("argmax_u_v_yaw", [u, v, 360 * k / bins])
    mean = p.sum((1, 2)).numpy() @ np.exp(1j * math.tau * np.arange(bins) / bins)
    u, v = (p.sum(axes).numpy() @ np.arange(side) for axes in ((0, 1), (0, 2)))
    case.check("expectation_u_v_yaw", [u, v, np.angle(mean, deg=True) % 360])
    case.check(
        "nll",
        volume.negative_log_likelihood(log_p, side / 2 + 2.25, side / 2 - 3.5, math.radians(40)),
        1e-3,
    )


@pytest.mark.parametrize("size", ["small", "full"])
def test_every_stage(shared, imported, size, monkeypatch):
    (name, matcher), (camera, side, border, bins) = imported, CASES[imported[0], size]
    count, settings = 3 if name == "rho" else 1, matcher.settings
    images = rules.picture("image", (count, 3, camera.height, camera.width))
    layers = [
        np.floor((rules.blocks(f"map.{i}", (side, side), k) + 1) / 2 * c)
        for i, (k, c) in enumerate([(8, 8), (3, 11), (1, 34)])
    ]
    shown = [
        (views.VirtualCamera(camera, Pose2(0, 0, math.tau * k / 3), 0), images[k : k + 1])
        for k in range(count)
    ]
    steps, positions = list(range(bins)), torch.zeros(side, side, dtype=bool)
    positions[border:-border, border:-border] = True

    def spied(owner, attribute):
        real, results = getattr(owner, attribute), []
        monkeypatch.setattr(
            owner, attribute, lambda *given: results.append(real(*given)) or results[-1]
        )
        return results

    with Case(shared, f"{name}/{size}") as case:
        seen, polars, raw = (
            record_stages(case, matcher.network),
            spied(matcher.network, "polar"),
            spied(volume, "match_scores"),
        )
        bevs, _ = matcher.lift(shown)
        features, log_prior = matcher.encode_map(torch.tensor(np.array([layers])).int())
        scores = (
            volume.rig_scores(bevs, features[0], steps, bins, matcher.settings, matcher.fusion)
            + log_prior
        )

        seen |= {
            "polar": [polar for polar, _ in polars],
            "map_features": [features],
            "map_log_prior": [log_prior],
        }
        seen |= {
            f"bev_{part}": [getattr(bev, part) for bev in bevs]
            for part in ("features", "confidence", "valid")
        }
        for stage, values in seen.items():
            case.check(stage, torch.cat(values))
        single = "pinhole." if name == "rho" else ""
        check_templates(case, single, templates.metric_templates(bevs[:1], settings), bins)
        case.check(f"{single}match_scores", raw[-1])
        if name == "rho":
            check_templates(case, "pano.", templates.release_templates(bevs, settings), bins)
            case.check("pano.match_scores", raw[0])
            for part in ("features", "confidence", "valid"):
                case.check(f"merged_{part}", getattr(templates.release_canvas(bevs), part))
        check_output(case, volume.log_probabilities(scores, positions, steps, bins)[0])

    if size == "small":
        with Case(shared, f"{name}/prior") as case:
            steps = volume.steps_within(bins, math.radians(50), math.radians(60))
            scores = (
                volume.rig_scores(bevs, features[0], steps, bins, matcher.settings, matcher.fusion)
                + log_prior
            )
            check_output(case, volume.log_probabilities(scores, positions, steps, bins)[0])


def test_levelling_resizing_and_padding(shared, monkeypatch):
    photo = rules.picture("photo", (3, 120, 200))
    monkeypatch.setattr(views, "to_tensor", lambda *_: photo[None])  # which is not whole bytes
    mount = np.eye(4)
    mount[:3, :3] = (
        BODY_FROM_OPTICAL @ Rotation.from_euler("ZX", [4, -7], degrees=True).as_matrix().T
    )
    view = View(np.zeros((120, 200, 3)), Pinhole(200, 120, 150, 152, 101, 58), mount)
    with Case(shared, "orienternet/preprocess") as case:
        level = views.VirtualCamera.at(view, view.camera)
        case.check("rectified", views.render([view], level, photo.device))
        case.check(
            "rectified_valid",
            views.seen([view], level, views.rays_of(view.camera, 1, photo.device)),
        )
        virtual, padded = rig.rescaled(view, photo.device, 96, (128, 128), 128)
        case.check("resized", padded[..., :77, :])
        case.check("padded", padded)
        lens = virtual.camera
        case.check(
            "camera_w_h_fx_fy_cx_cy", [lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy]
        )


def test_class_raster(shared):
    scene = open_map(shared / "methods/parity/orienternet/scene.osm")
    with Case(shared, "orienternet/scene_raster") as case:
        raster = cut_classes([scene], LocalFrame(49.0, 8.4), (0.0, 0.0), 256, 0.5).image
        assert (np.moveaxis(raster, -1, 0) != case.given("raster").numpy()).sum(
            (1, 2)
        ).tolist() == [0, 0, 0]


def test_lightning_container_is_read_without_its_classes(shared):
    content = read_checkpoint(shared / "methods/parity/rho/container_sample.ckpt")
    name = "model.scale_classifier.bias"
    assert content["state_dict"][name].equal(rules.weight(name, (33,)))
    assert [
        setting(content, f"hyper_parameters.model.{key}")
        for key in ("x_max", "z_max", "pixel_per_meter")
    ] == [55, 32, 2]
