import cmath
from pathlib import Path

import pytest
import rules
import torch
from huggingface_hub import hf_hub_download
from parity import Case, manifest

from xview_localizer.config import Config
from xview_localizer.geometry.camera import Panorama, Pinhole
from xview_localizer.matchers import import_checkpoint, make_matcher
from xview_localizer.matchers.loc2 import cells, losses, solver
from xview_localizer.matchers.loc2.backbone import Backbone
from xview_localizer.runtime.checkpoint import read_checkpoint

pytestmark = pytest.mark.parity


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def matcher(shared, tmp_path_factory):
    """Rule-made weights in the published files' layouts, imported and opened as a user's are."""
    folder = tmp_path_factory.mktemp("loc2")
    (folder / "ori_noise10").mkdir()
    torch.save(
        rules.weights(manifest(shared, "loc2/manifest.json")), folder / "ori_noise10/model.pt"
    )
    torch.save(
        rules.weights(manifest(shared, "loc2/manifest_dinov2_vitl14.json")), folder / "dinov2.pth"
    )
    import_checkpoint(
        folder / "ori_noise10/model.pt", folder / "bundle", "", str(folder / "dinov2.pth")
    )
    (folder / "dinov2.pth").unlink()
    return make_matcher(Config(method="loc2", backend="torch", model=str(folder / "bundle")))


def check_fit(case, prefix, fit):
    turn = fit.factor.sgn()
    case.check(f"{prefix}R", torch.tensor([[turn.real, -turn.imag], [turn.imag, turn.real]]))
    case.check(f"{prefix}t", torch.view_as_real(fit.shift))
    case.check(f"{prefix}s", fit.factor.abs())


def test_backbone_with_rule_made_weights(shared, matcher):
    backbone, layers = matcher.backbone, matcher.backbone.model.encoder.layer
    with Case(shared, "loc2/backbone_rule") as case:
        seen = {f"blocks.{k}": case.record(layers[k]) for k in (0, 11, 23)}
        seen["tokens"] = case.record(layers[0], lambda inputs, _: inputs[0])
        case.check("features", backbone(rules.picture("image", (1, 3, 70, 126))))
        for name, (value,) in seen.items():
            case.check(name, value)
        for rows, columns in ((26, 88), (36, 36), (51, 102), (45, 45)):
            case.check(f"position_table_{rows}x{columns}", backbone.position_table(rows, columns))


def test_backbone_with_the_real_weights(shared):
    with Case(shared, "loc2/backbone_real") as case:
        for name, width, blocks in (("small", 384, 12), ("large", 1024, 24)):
            file = Path(hf_hub_download(f"facebook/dinov2-{name}", "model.safetensors"))
            backbone = Backbone(dict(read_checkpoint(file)), width, blocks, name)
            for height, across in ((70, 126), (182, 308)):
                case.check(
                    f"{name}.{height}x{across}",
                    backbone(rules.picture("image", (1, 3, height, across))),
                )


@pytest.mark.parametrize(
    ("name", "camera", "aerial_cells", "cap_m", "side_m"),
    [
        ("kitti", Pinhole(1232, 364, 715, 700, 604, 168), 36, 40.0, 100.26),
        ("vigor", Panorama(1428, 714), 45, 35.0, 640 * 0.113248),
    ],
)
def test_heads_matching_fit_and_losses(shared, matcher, name, camera, aerial_cells, cap_m, side_m):
    heads, rows, columns = matcher.heads, camera.height // 14, camera.width // 14
    with Case(shared, f"loc2/head_{name}") as case:
        seen = {"sat_resized": case.record(heads.sat_projector, lambda inputs, _: inputs[0])}
        seen["grd_after_position_code"] = case.record(
            heads.grd_projector.att_layer["layers"],
            lambda inputs, _: inputs[0].mT.unflatten(2, (rows, columns)),
        )
        for stage in filter(lambda stage: "_projector" in stage, case.stages):
            after = torch.relu if "resblocks" in stage else torch.clone
            seen[stage] = case.record(
                heads.get_submodule(stage), lambda _, output, after=after: after(output)
            )
        (ground,) = heads.ground(
            rules.tensor(2 * rules.noise("ground_features", (1, 1024, rows, columns)))
        )
        (aerial,) = heads.aerial(
            rules.tensor(2 * rules.noise("aerial_features", (1, 1024, aerial_cells, aerial_cells)))
        )
        for stage, (value,) in seen.items():
            case.check(stage, value)

        depth = rules.tensor(
            24 + 20 * rules.blocks("depth", (1, 1, camera.height, camera.width), 5)
        )
        lifted, valid = cells.lift(depth[0, 0, ::14, ::14], camera, cap_m)
        partners = cells.aerial_points(41, side_m)
        scores = cells.pair_scores(aerial[0], ground[0], valid)
        probabilities = cells.pair_probabilities(scores, matcher.dustbin)
        case.check("valid", valid)
        case.check("ground_xy", torch.view_as_real(lifted))
        case.check("aerial_xy", torch.view_as_real(partners))
        case.check("scores", scores)
        case.check("probabilities", probabilities)
        case.check("probability_per_aerial", probabilities.sum(1))
        case.check("probability_per_ground", probabilities.sum(0))

        index = case.given("pair_index")[0].long()
        case.check("pair_weight", probabilities.flatten().topk(1024).values)
        pairs = solver.Pairs(
            index // len(valid), index % len(valid), probabilities.flatten()[index].double()
        )
        fit = solver.procrustes(
            lifted[pairs.ground_cell], partners[pairs.aerial_cell], pairs.weight
        )
        check_fit(case, "", fit)
        truth = solver.Similarity(torch.tensor(cmath.exp(0.3j)), torch.tensor(3 - 5j))
        case.check("loss_vce", losses.virtual_correspondence_error(fit, truth))
        case.check("loss_infonce", losses.info_nce(scores, pairs, lifted, partners, truth))


def test_solver(shared):
    with Case(shared, "loc2/solver") as case:
        ground, aerial = (
            torch.view_as_complex(case.given(name)[0].double()) for name in ("ground", "aerial")
        )
        weights = case.given("weights")[0].double()
        check_fit(case, "weighted.", solver.procrustes(ground, aerial, weights))
        check_fit(case, "mirrored.", solver.procrustes(ground.conj(), aerial, weights))
        three = solver.procrustes(ground[:3], aerial[:3], torch.ones(3))
        check_fit(case, "first3.", three)
        case.check("first3.soft_count_5m", three.support(ground, aerial, 5.0).sum())
        case.check("first3.inliers_2p5m", three.errors_m(ground, aerial) <= solver.INLIER_M)
        fit, _ = solver.ransac(weights.diag(), ground, aerial)
        check_fit(case, "ransac.", fit)
        case.check("ransac.soft_count_2p5m", fit.support(ground, aerial, solver.INLIER_M).sum())
