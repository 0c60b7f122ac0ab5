"""RHO from a frame and a region to a match."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.geometry.camera import Pinhole
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2, difference
from xview_localizer.maps.classes import cut_classes
from xview_localizer.maps.patch import MapPatch
from xview_localizer.maps.sources import Map
from xview_localizer.match import Match, SearchRegion
from xview_localizer.matchers.learned import examples
from xview_localizer.matchers.learned.matcher import Example, LearnedMatcher, Method, remembered
from xview_localizer.matchers.rho import peaks, rig, tiles, volume
from xview_localizer.matchers.rho.explain import explanation
from xview_localizer.matchers.rho.judge import judged
from xview_localizer.matchers.rho.network import Lift, Network, row_hints
from xview_localizer.matchers.rho.settings import Settings
from xview_localizer.matchers.rho.templates import Bev
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.device import fetch
from xview_localizer.sensors.frame import Frame

_PUBLISHED = "https://cvg-data.inf.ethz.ch/OrienterNet_CVPR2023/orienternet_mgl.ckpt"
_NEARBY_M, _NEARBY_RAD = 6.0, 0.12  # examined round a tracked pose
_KEPT_TILES, _TYPICAL_HEIGHT_M = 6, 1.7


class RhoMatcher(LearnedMatcher):
    sensors: tuple[str, ...] = ("image",)
    layers: tuple[str, ...] = ("osm",)

    def __init__(self, config: Config) -> None:
        super().__init__(config, _PUBLISHED)
        self.settings = self.bundle.settings(Settings)
        self.bins = min(config.rho.rotations, self.settings.max_rotations)
        self.reach_m, tensors = self.settings.map_m / 2, self.bundle.tensors
        self.network = fitted(
            lambda: Network(self.settings), tensors, self.bundle.description.origin
        )
        self.fusion = float(tensors["fusion_alpha"]), float(tensors["fusion_beta"])
        self.encode_view = self.engine("view", Method(self.network, "ground"))
        self.encode_map = self.engine("map", Method(self.network, "map"))
        self._encoded = remembered(self._encoded_tile, _KEPT_TILES)

    def examples(self, cameras: Sequence[Pinhole] | None) -> Iterator[Example]:
        settings, cpu = self.settings, torch.device("cpu")
        for side_px in tiles.sides_px(settings):
            yield self.encode_map, (examples.classes(side_px),)
        for camera in [settings.lens] if cameras is None else cameras:
            limits = settings.focal_px, settings.largest_px, settings.multiple_px
            _, told = rig.rescaled_lens(camera, *limits)
            lift, image = Lift.of(told, settings, cpu), examples.picture(told.width, told.height)
            hints = row_hints(told, _TYPICAL_HEIGHT_M, settings, cpu)
            yield self.encode_view, (image, lift.bin_weights, lift.polar_px, *hints)

    def look_ahead(self, frame: Frame, patch: MapPatch, pose: Pose2) -> None:
        self._encoded(patch, *tiles.tile_for(self.settings, pose @ frame.views[0].pose, _NEARBY_M))

    def match(self, frame: Frame, patch: MapPatch, region: SearchRegion) -> Match:
        settings, (radius_m, range_rad) = self.settings, _extent(region)
        base_from_camera = frame.views[0].pose
        prior = region.centre @ base_from_camera
        whole = self._encoded(patch, *tiles.tile_for(settings, prior, radius_m))
        side_px = max(tiles.sides_px(settings)[0], tiles.needed_px(settings, radius_m))
        if not whole or not (encoded := whole.cropped(prior, side_px)).tile.image.any():
            return Match(frame.stamp_ns, region, declined="the map is empty here")
        shown = rig.network_views(frame.views, settings, self.runtime.device)
        bevs, image_rows = self.lift(shown)
        range_rad = max(range_rad, math.tau / self.bins)
        steps = volume.steps_within(self.bins, math.pi / 2 - prior.yaw_rad, range_rad + 1e-9)
        scores = volume.rig_scores(bevs, encoded.features, steps, self.bins, settings, self.fusion)
        scores += encoded.log_prior

        swing_m = base_from_camera.distance_m(Pose2()) * min(range_rad, 2.0)
        reach_m = radius_m + swing_m + encoded.tile.metres_per_pixel
        within = volume.within(scores, steps, self.bins, encoded.tile, prior, reach_m)
        candidates = [pose @ base_from_camera for pose in region.candidates]
        summary = peaks.summarised(within, candidates)
        found = summary, explanation(shown, bevs, image_rows, encoded, summary)
        return judged(
            *fetch(found), base_from_camera, Match(frame.stamp_ns, region), settings.calibration
        )

    def lift(self, shown: Sequence[rig.Shown]) -> tuple[list[Bev], list[Tensor]]:
        """Each view from above, and the image row behind each of its cells."""
        bevs, image_rows = [], []
        for virtual, image in shown:
            lift = Lift.of(virtual.camera, self.settings, image.device)
            hints = row_hints(virtual.camera, virtual.height_m, self.settings, image.device)
            features, confidence, rows = self.encode_view(
                image, lift.bin_weights, lift.polar_px, *hints
            )
            pose = shown[0][0].pose.inverse() @ virtual.pose
            bevs.append(Bev(features, confidence, lift.valid[None, None].float(), pose))
            image_rows.append(rows)
        return bevs, image_rows

    def _encoded_tile(
        self, maps: Sequence[Map], frame: LocalFrame, middle: Pose2, side_px: int
    ) -> tiles.Encoded | None:
        tile = cut_classes(maps, frame, middle[:2], side_px, 1 / self.settings.pixels_per_metre)
        if not tile.image.any():
            return None
        classes = torch.tensor(tile.image, device=self.runtime.device).permute(2, 0, 1)[None]
        features, log_prior = self.encode_map(classes.int())
        return tiles.Encoded(tile, features[0], log_prior[0])


def _extent(region: SearchRegion) -> tuple[float, float]:
    """The radius and range of headings that hold the region and every candidate."""
    apart = difference(np.reshape(region.candidates, (-1, 3)), region.centre)
    radius_m = np.max(np.hypot(*apart.T[:2]) + _NEARBY_M, initial=region.radius_m)
    range_rad = np.max(np.abs(apart[:, 2]) + _NEARBY_RAD, initial=region.yaw_range_rad)
    return min(float(radius_m), tiles.MAX_RADIUS_M), float(range_rad)
