"""RHO and OrienterNet: cameras lifted to a bird's-eye view, and matched at every pose."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.geometry.camera import Pinhole
from xview_localizer.geometry.pose import Pose2, carried, difference
from xview_localizer.maps.classes import cut_classes
from xview_localizer.maps.imagery import Tile
from xview_localizer.maps.patch import MapPatch
from xview_localizer.match import Likelihood, Match, Mode, Scene, SearchRegion, elsewhere
from xview_localizer.matchers.learned import open_bundle
from xview_localizer.matchers.rho import peaks, volume
from xview_localizer.matchers.rho.explain import correspondences, side_by_side
from xview_localizer.matchers.rho.network import Lift, Network
from xview_localizer.matchers.rho.rig import Shown, network_views
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.matchers.rho.templates import Bev, metric_templates, release_templates
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.engine import torch_engine
from xview_localizer.sensors.frame import Frame

_PUBLISHED = "https://cvg-data.inf.ethz.ch/OrienterNet_CVPR2023/orienternet_mgl.ckpt"
_NEARBY_M, _NEARBY_RAD = 6.0, 0.12  # examined round a tracked pose
_MAX_RADIUS_M = 100.0  # the volume then takes about 300 MB
_MODES = 12
# A softmax always peaks somewhere, so a peak must stand this far above the tile's mean to count.
_LUCK, _MAX_EVIDENCE, _ACCEPT_MASS = 4.0, 5.0, 0.5


class RhoMatcher:
    sensors: tuple[str, ...] = ("image",)
    layers: tuple[str, ...] = ("osm",)

    def __init__(self, config: Config) -> None:
        bundle = open_bundle(config, _PUBLISHED)
        self.settings, self.bins = bundle.settings(Settings), config.rho.rotations
        self.reach_m = self.settings.map_m / 2
        self.network = fitted(
            lambda: Network(self.settings), bundle.tensors, bundle.description.origin
        )
        self.fusion = bundle.tensors["fusion_alpha"], bundle.tensors["fusion_beta"]
        self.encode_view = torch_engine(self.network.ground, self.network)
        self.encode_map = torch_engine(self.network.map, self.network)

    def warm_up(self) -> None:
        """PyTorch compiles nothing."""

    def match(self, frame: Frame, patch: MapPatch, region: SearchRegion) -> Match:
        radius_m, range_rad = _extent(region)
        base_from_camera = frame.views[0].pose
        prior = region.centre @ base_from_camera
        tile = self._tile(patch, prior, radius_m)
        if not tile.image.any():
            return Match(frame.stamp_ns, region, declined="the map is empty here")
        shown = network_views(frame.views, self.settings)
        bevs, image_rows = self.lift(shown)
        range_rad = max(range_rad, math.tau / self.bins)
        headings = volume.heading_mask(self.bins, math.pi / 2 - prior.yaw_rad, range_rad + 1e-9)
        map_features, log_prior = (
            each[0]
            for each in self.encode_map(torch.tensor(tile.image).permute(2, 0, 1)[None].long())
        )
        scores = volume.normalised(self.scores(bevs, map_features, headings) + log_prior)

        grid_m = tile.points_m(np.indices(scores.shape[1:])[::-1].transpose(1, 2, 0))
        swing_m = base_from_camera.distance_m(Pose2()) * min(range_rad, 2.0)
        positions = (
            np.linalg.norm(grid_m - prior.xy, axis=-1) <= radius_m + swing_m + tile.metres_per_pixel
        )
        log_p = volume.log_probabilities(scores, torch.tensor(positions), headings)
        found = self._peaks(log_p, tile, [pose @ base_from_camera for pose in region.candidates])
        if not found:
            return Match(frame.stamp_ns, region, declined="the network gave no finite score")
        uniform, camera_from_base = (
            -math.log(int(scores.isfinite().sum())),
            base_from_camera.inverse(),
        )
        # Capped together, so that the best mode keeps its lead over the others.
        evidence = np.array([float(scores[peak.cell]) for peak in found]) - uniform - _LUCK
        evidence -= max(evidence[0] - _MAX_EVIDENCE, 0.0)
        modes = tuple(
            Mode(
                peak.map_from_camera @ camera_from_base,
                carried(peak.covariance, peak.map_from_camera, camera_from_base),
                nats,
            )
            for peak, nats in zip(found, evidence.tolist(), strict=True)
        )
        plane = np.where(positions, log_p.amax(0).numpy(), np.nan)[::-1]
        return Match(
            frame.stamp_ns,
            region,
            modes,
            found[0].mass,
            _doubt(modes[0], found[0].mass),
            correspondences(shown, bevs, image_rows, modes[0].map_from_base, map_features, tile),
            Likelihood(tuple(grid_m[-1, 0]), tile.metres_per_pixel, plane)
            if region.radius_m
            else None,
            searched=region.radius_m > 0,
            scene=Scene(side_by_side(shown)),
        )

    def lift(self, shown: Sequence[Shown]) -> tuple[list[Bev], list[Tensor]]:
        """Each view from above, and the image row behind each of its cells."""
        bevs, image_rows = [], []
        for virtual, image in shown:
            assert isinstance(virtual.camera, Pinhole)
            lift = Lift.of(virtual.camera, self.settings)
            features, confidence, rows = self.encode_view(image, lift.bin_weights, lift.polar_px)
            pose = shown[0][0].pose.inverse() @ virtual.pose
            bevs.append(Bev(features, confidence, lift.valid[None, None].float(), pose))
            image_rows.append(rows)
        return bevs, image_rows

    def scores(self, bevs: Sequence[Bev], map_features: Tensor, headings: Tensor) -> Tensor:
        """Before the map's prior. Fusion sums over every heading, so only one view can skip any."""
        first = metric_templates(bevs[:1], self.settings)
        if len(bevs) == 1:
            return volume.match_scores(first, map_features, headings)
        merge = release_templates if self.settings.merge == "release" else metric_templates
        every = torch.ones_like(headings)
        merged, alone = (
            volume.match_scores(t, map_features, every) for t in (merge(bevs, self.settings), first)
        )
        return volume.fused(merged, alone, *self.fusion)

    def _tile(self, patch: MapPatch, prior: Pose2, radius_m: float) -> Tile:
        """As large as in training, or larger if the region needs it, and on the pixel grid."""
        scale, stride = self.settings.pixels_per_metre, 2 ** (len(self.settings.map_stages) - 1)
        side_m = max(self.settings.map_m, 2 * (radius_m + self.settings.z_max_m))
        centre_m = round(prior.x_m * scale) / scale, round(prior.y_m * scale) / scale
        assert patch.frame
        return cut_classes(
            patch.maps,
            patch.frame,
            centre_m,
            math.ceil(side_m * scale / stride) * stride,
            1 / scale,
        )

    def _peaks(self, log_p: Tensor, tile: Tile, candidates: list[Pose2]) -> list[peaks.Peak]:
        cells = peaks.highest_cells(log_p, tile, _MODES)
        cells += [peaks.cell_of(pose, tile, self.bins) for pose in candidates]
        found = [peak for cell in cells if (peak := peaks.peak_near(log_p, cell, tile))]
        kept: list[peaks.Peak] = []
        for peak in sorted(found, key=lambda peak: -float(log_p[peak.cell])):
            if all(elsewhere(peak.map_from_camera, other.map_from_camera) for other in kept):
                kept.append(peak)
        return kept


def _extent(region: SearchRegion) -> tuple[float, float]:
    """The radius and range of headings that hold the region and every candidate."""
    apart = difference(np.reshape(region.candidates, (-1, 3)), region.centre)
    radius_m = np.max(np.hypot(*apart.T[:2]) + _NEARBY_M, initial=region.radius_m)
    range_rad = np.max(np.abs(apart[:, 2]) + _NEARBY_RAD, initial=region.yaw_range_rad)
    return min(float(radius_m), _MAX_RADIUS_M), float(range_rad)


def _doubt(best: Mode, mass: float) -> str:
    if best.evidence <= 0:
        return "no pose stands out on the map"
    return "another place fits nearly as well" if mass < _ACCEPT_MASS else ""
