"""PIDLoc: a pose moved, coarse to fine, until points look alike in the ground and aerial images."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xview_localizer.config import Config
from xview_localizer.errors import ConfigError
from xview_localizer.geometry.pose import Array, Pose2, carried
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.maps.imagery import Tile
from xview_localizer.maps.patch import MapPatch
from xview_localizer.match import Correspondences, Match, Mode, Scene, SearchRegion
from xview_localizer.matchers.learned import open_bundle
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.matchers.learned.sampling import to_bytes, to_tensor
from xview_localizer.matchers.learned.starts import best_of, starts_over
from xview_localizer.matchers.learned.views import KITTI, VirtualCamera, render
from xview_localizer.matchers.pidloc import solvers
from xview_localizer.matchers.pidloc.alignment import Alignment, neighbours, read, stepped
from xview_localizer.matchers.pidloc.network import Network
from xview_localizer.matchers.pidloc.points import choose_points
from xview_localizer.matchers.pidloc.settings import Settings
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.engine import torch_engine
from xview_localizer.sensors.frame import Frame

_PUBLISHED = "SIBCL's checkpoint from https://drive.google.com/drive/folders/1myNYAREvbbJGoWyEYtzJ_fna_na1-buO"
_MIN_POINTS, _INDEPENDENT_POINTS = 10, 20
_LEAST_ERROR = np.diag([0.7, 0.7, 0.01]) ** 2
_ASIDE = 4.0, 4.0, 0.1  # poses this far from a true one should cost clearly more
_MIN_CONTRAST, _NATS_PER_CONTRAST, _MAX_EVIDENCE = 0.15, 20.0, 5.0


class PidlocMatcher:
    layers: tuple[str, ...] = ("imagery",)

    def __init__(self, config: Config) -> None:
        bundle = open_bundle(config, _PUBLISHED)
        self.config, self.settings, self.depth = (
            config,
            bundle.settings(Settings),
            DepthSource(config),
        )
        if not self.depth.metric:
            raise ConfigError(
                "pidloc needs depth in metres; set depth.source to lidar, or use loc2"
            )
        self.sensors = "image", *self.depth.sensors
        self.reach_m = self.settings.max_range_m
        self.network = fitted(
            lambda: Network(self.settings), bundle.tensors, bundle.description.origin
        )
        self.extract = torch_engine(self.network.extractor, self.network)
        learned = self.network.estimators if config.pidloc.solver == "auto" else ()
        self.estimators = [torch_engine(estimator, self.network) for estimator in learned]

    def warm_up(self) -> None:
        """PyTorch compiles nothing."""

    def match(self, frame: Frame, patch: MapPatch, region: SearchRegion) -> Match:
        settings, nothing = self.settings, Match(frame.stamp_ns, region)
        virtual = VirtualCamera.at(frame.views[0], KITTI.resized(*settings.image_px))
        image, seen = render(frame.views, virtual)
        points_m, pixels = choose_points(frame, virtual, image, seen, self.depth, settings)
        if len(points_m) < _MIN_POINTS:
            return replace(nothing, declined="too little of the image has a depth")
        ground_levels = cache(lambda: self.extract(image))

        @cache
        def aerial_at(x_m: float, y_m: float) -> tuple[Tile, list[Alignment]]:
            tile = patch.imagery(Pose2(x_m, y_m), settings.aerial_px, settings.metres_per_pixel)
            return tile, [] if tile.fault() else self._alignments(
                points_m, pixels, ground_levels(), tile
            )

        def solve(start: Pose2) -> Match:
            tile, alignments = aerial_at(start.x_m, start.y_m)
            if not alignments:
                return replace(nothing, declined=tile.fault())
            pose = self._refine(
                alignments, torch.tensor(tile.map_from_tile.inverse() @ start @ virtual.pose)
            )
            scene = replace(nothing, scene=Scene(to_bytes(image), tile))
            return _judged(scene, alignments[-1], pose, tile.map_from_tile, virtual.pose, pixels)

        spans = settings.prior_radius_m, math.radians(settings.prior_yaw_deg)
        starts = starts_over(region, *spans, self.config.search.max_starts, frame.stamp_ns)
        return best_of(region, *starts, solve)

    def _alignments(
        self, points_m: Array, pixels: Array, ground_levels: tuple[Tensor, ...], tile: Tile
    ) -> list[Alignment]:
        # Padding lies at the picture's corner, where confidence is zero.
        padding = 0, 0, 0, self.settings.points - len(pixels)
        points, at_px = (
            functional.pad(torch.tensor(each).float(), padding) for each in (points_m, pixels)
        )
        levels = zip(
            self.settings.levels, ground_levels, self.extract(to_tensor(tile.image)), strict=True
        )
        return [
            Alignment(
                level,
                aerial,
                tile.metres_per_pixel * level.stride,
                points,
                *read(ground, (at_px + 0.5) / level.stride - 0.5),
            )
            for level, ground, aerial in levels
        ]

    def _refine(self, alignments: list[Alignment], pose: Tensor) -> Tensor:
        for number, alignment in enumerate(alignments):
            if self.estimators:
                how = self.estimators[number], self.config.pidloc.branches, self.settings.iterations
                pose = solvers.estimate(alignment, pose, *how)
            else:
                pose = solvers.levenberg_marquardt(alignment, pose)
        return pose


def _judged(
    match: Match,
    finest: Alignment,
    pose: Tensor,
    map_from_tile: Pose2,
    base_from_camera: Pose2,
    pixels: Array,
) -> Match:
    residual, weight = finest.residuals(pose)
    used = np.flatnonzero(weight > 0)
    if len(used) < _MIN_POINTS:
        return replace(match, declined="too few points fall on the aerial image")
    aside = stepped(pose, neighbours() * torch.tensor(_ASIDE))
    typical = float(finest.cost(aside).nan_to_num(0).median())
    contrast = max(1 - float(finest.cost(pose)) / typical, 0.0) if typical > 0 else 0.0

    # Neighbouring points share their errors, so the normal equations count only as a few would.
    information = (
        finest.normal_equations(pose)[0].double().numpy()
        * _INDEPENDENT_POINTS
        / float(weight.sum())
    )
    camera, camera_from_base = map_from_tile @ Pose2.of(pose.numpy()), base_from_camera.inverse()
    turn = planar_transform(camera)[:3, :3]
    covariance = (
        turn @ np.linalg.inv(information + np.diag([0.04, 0.04, 10])) @ turn.T + _LEAST_ERROR
    )
    evidence = min(_NATS_PER_CONTRAST * (contrast - _MIN_CONTRAST), _MAX_EVIDENCE)
    points_m, errors = finest.points_m.numpy()[used], residual[used].square().sum(1)
    alike = errors < 0.5 * finest.residuals(aside)[0][:, used].square().sum(2).mean(0)
    return replace(
        match,
        modes=(
            Mode(
                camera @ camera_from_base, carried(covariance, camera, camera_from_base), evidence
            ),
        ),
        explained=contrast,
        declined="" if evidence > 0 else "poses nearby fit nearly as well",
        correspondences=Correspondences(
            base_from_camera.apply(points_m), camera.apply(points_m), alike.numpy(), pixels[used]
        ),
    )
