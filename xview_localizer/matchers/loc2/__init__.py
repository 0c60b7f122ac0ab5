"""Loc²: ground cells matched to aerial ones, lifted by depth, and fitted with a similarity."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.errors import SensorError
from xview_localizer.geometry.camera import Pinhole, pixel_grid
from xview_localizer.geometry.pose import Array, Pose2, carried
from xview_localizer.maps.imagery import Tile
from xview_localizer.maps.patch import MapPatch
from xview_localizer.match import Correspondences, Match, Mode, Scene, SearchRegion
from xview_localizer.matchers.learned import open_bundle
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.matchers.learned.sampling import to_bytes, to_tensor
from xview_localizer.matchers.learned.starts import best_of, starts_over
from xview_localizer.matchers.learned.views import VirtualCamera, render
from xview_localizer.matchers.loc2 import cells, solver
from xview_localizer.matchers.loc2.backbone import Backbone
from xview_localizer.matchers.loc2.heads import Heads
from xview_localizer.matchers.loc2.settings import PATCH_PX, Settings
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.checkpoint import tensors_under
from xview_localizer.runtime.engine import torch_engine
from xview_localizer.sensors.frame import Frame

_PUBLISHED = (
    "a model.pt from https://drive.google.com/drive/folders/1JQHSxN-IRViKdFri2m9JtLMR_JdFLBIO"
)
_MIN_CELLS, _DRAWN = 20, 1024
_TYPICAL_DEPTH_M = 12.0  # relative depth is scaled to this median, only so that the cap applies
_MIN_SPREAD_M, _METRIC_SCALES = 3.0, (0.5, 2.0)


class _Ground(NamedTuple):
    virtual: VirtualCamera
    image: Array
    descriptors: Tensor
    points: Tensor
    valid: Tensor


class Loc2Matcher:
    layers: tuple[str, ...] = ("imagery",)

    def __init__(self, config: Config) -> None:
        bundle = open_bundle(config, _PUBLISHED)
        self.config, self.settings = config, bundle.settings(Settings)
        self.depth, origin = DepthSource(config), bundle.description.origin
        self.sensors = "image", *self.depth.sensors
        self.reach_m = self.settings.aerial_m / math.sqrt(2)
        sizes = self.settings.backbone_width, self.settings.backbone_blocks
        self.backbone = Backbone(tensors_under(bundle.tensors, "backbone."), *sizes, origin)
        self.heads = fitted(
            lambda: Heads(self.settings), tensors_under(bundle.tensors, "heads."), origin
        )
        self.dustbin = self.heads.dustbin_score.detach().clone()
        network = torch.nn.ModuleList([self.backbone, self.heads])
        self.describe_ground = torch_engine(lambda x: self.heads.ground(self.backbone(x)), network)
        self.describe_aerial = torch_engine(lambda x: self.heads.aerial(self.backbone(x)), network)

    def warm_up(self) -> None:
        """PyTorch compiles nothing."""

    def match(self, frame: Frame, patch: MapPatch, region: SearchRegion) -> Match:
        settings, view = self.settings, frame.views[0]
        panoramic = settings.camera == "panorama"
        if panoramic and len(frame.views) == 1 and isinstance(view.camera, Pinhole):
            raise SensorError(
                "this model is for panoramas; give one, or a ring of cameras, or a KITTI model"
            )
        ground_at = cache(lambda turn_rad: self._ground(frame, turn_rad))

        def solve(start: Pose2) -> Match:
            camera = start @ view.pose
            # A pinhole model wants the heading to the right, and a panorama's north up and ahead.
            pose = camera._replace(yaw_rad=0.0) if panoramic else camera
            turn_rad = math.pi / 2 - camera.yaw_rad if panoramic and settings.known_heading else 0.0
            tile = patch.imagery(pose, settings.aerial_px, settings.aerial_m / settings.aerial_px)
            nothing = Match(frame.stamp_ns, region)
            if fault := tile.fault():
                return replace(nothing, declined=fault)
            return self._solve(ground_at(turn_rad), tile, nothing)

        spans = settings.prior_radius_m, settings.yaw_range_rad
        starts = starts_over(region, *spans, self.config.search.max_starts, frame.stamp_ns)
        return best_of(region, *starts, solve)

    def _ground(self, frame: Frame, turn_rad: float) -> _Ground:
        virtual = VirtualCamera.at(frame.views[0], self.settings.lens, turn_rad)
        image, seen = render(frame.views, virtual)
        depth = self.depth.at(frame, virtual, image, PATCH_PX)
        depth[~seen[::PATCH_PX, ::PATCH_PX]] = np.nan
        if not self.depth.metric and np.isfinite(depth).any():
            depth *= _TYPICAL_DEPTH_M / np.nanmedian(depth)
        points, valid = cells.lift(torch.tensor(depth), virtual.camera, self.settings.max_depth_m)
        return _Ground(virtual, to_bytes(image), self.describe_ground(image)[0][0], points, valid)

    def _solve(self, ground: _Ground, tile: Tile, nothing: Match) -> Match:
        nothing = replace(nothing, scene=Scene(ground.image, tile))
        if ground.valid.sum() < _MIN_CELLS:
            return replace(nothing, declined="too little of the image has a depth")
        aerial = cells.aerial_points(self.settings.aerial_cells, self.settings.aerial_m)
        scores = cells.pair_scores(
            self.describe_aerial(to_tensor(tile.image))[0][0], ground.descriptors, ground.valid
        )
        rng = np.random.default_rng(nothing.stamp_ns)
        drawer = solver.PairDrawer(cells.pair_probabilities(scores, self.dustbin), rng)
        setting = self.config.loc2.solver
        robust = self.settings.ransac if setting == "auto" else setting == "ransac"
        if len(drawer) >= 3:
            fit, pairs = (solver.ransac if robust else solver.weighted_fit)(
                drawer, ground.points, aerial
            )
        if len(drawer) < 3 or not 0 < fit.factor.abs() < math.inf:
            return replace(nothing, declined="the matches do not fix a pose")

        lifted, partners = ground.points[pairs.ground_cell], aerial[pairs.aerial_cell]
        inlier = (fit.errors_m(lifted, partners) <= solver.INLIER_M).numpy()
        ratio, scale = (
            float(fit.soft_count(lifted, partners, solver.INLIER_M)) / len(lifted),
            float(fit.factor.abs()),
        )
        # To our frames, the authors' aerial one turns a quarter and their ground one a half.
        shift = -1j * complex(fit.shift)
        camera = tile.map_from_tile @ Pose2(
            shift.real, shift.imag, float((1j * fit.factor).angle())
        )
        camera_m, tile_m = (
            torch.view_as_real(z).numpy() for z in (-scale * lifted, -1j * partners)
        )
        doubt = self._doubt(ratio, scale, tile_m[inlier])
        camera_from_base = ground.virtual.pose.inverse()
        covariance = _covariance(camera.apply(camera_m[inlier]) - camera.xy)
        # A frame's matches err together, by far more than they scatter.
        error_m, error_rad = self.settings.error_m, math.radians(self.settings.error_deg)
        covariance += np.diag([error_m, error_m, error_rad]) ** 2
        evidence = 2 * math.log(max(ratio, 1e-3) / self.config.loc2.min_inlier_ratio)
        mode = Mode(
            camera @ camera_from_base,
            carried(covariance, camera, camera_from_base),
            min(evidence, -1.0) if doubt else evidence,
            testable_m=2 * error_m,
        )
        image_px = pixel_grid(ground.virtual.camera, PATCH_PX).reshape(-1, 2) + (PATCH_PX - 1) / 2
        parts = (
            ground.virtual.pose.apply(camera_m),
            tile.map_from_tile.apply(tile_m),
            inlier,
            image_px[pairs.ground_cell],
        )
        drawn = Correspondences(*(part[:_DRAWN] for part in parts))
        return replace(
            nothing, modes=(mode,), explained=ratio, declined=doubt, correspondences=drawn
        )

    def _doubt(self, ratio: float, scale: float, inliers_m: Array) -> str:
        if ratio < self.config.loc2.min_inlier_ratio:
            return "too few matches agree with the pose"
        # Shrunk to a point, any layout agrees with a few aerial cells that attract everything.
        if len(inliers_m) < 3 or math.sqrt(inliers_m.var(0).sum()) < _MIN_SPREAD_M:
            return "the matches all lie in one spot"
        if self.depth.metric and not _METRIC_SCALES[0] < scale < _METRIC_SCALES[1]:
            return "the matches disagree with the depth's scale"
        return ""


def _covariance(inliers_m: Array) -> Array:
    """Of the camera's pose, from inliers about it. Scale is free; neighbours count once."""
    x_m, y_m = np.unique(np.round(inliers_m / 5) * 5, axis=0).T
    one, zero = np.ones_like(x_m), np.zeros_like(x_m)
    rows = np.r_[np.c_[one, zero, -y_m, x_m], np.c_[zero, one, x_m, y_m]] / solver.INLIER_M
    return np.asarray(np.linalg.inv(rows.T @ rows + np.diag([1e-3, 1e-3, 1, 1]))[:3, :3])
