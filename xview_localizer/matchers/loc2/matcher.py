"""Loc² from a frame and a region to a match."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from torch import Tensor

from xview_localizer.config import Config
from xview_localizer.errors import SensorError
from xview_localizer.geometry.camera import Pinhole
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.geometry.tile import Tile
from xview_localizer.maps.imagery import cut_tile
from xview_localizer.maps.patch import MapPatch
from xview_localizer.maps.sources import Map, imagery_among
from xview_localizer.match import Match, SearchRegion
from xview_localizer.matchers.learned import examples
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.matchers.learned.matcher import Example, LearnedMatcher, Method, remembered
from xview_localizer.matchers.learned.sampling import to_bytes, to_tensor
from xview_localizer.matchers.learned.starts import Start, best_of, on_grid, starts_over
from xview_localizer.matchers.learned.views import VirtualCamera, render
from xview_localizer.matchers.loc2 import cells, solver
from xview_localizer.matchers.loc2.backbone import Backbone, Describer
from xview_localizer.matchers.loc2.heads import Heads
from xview_localizer.matchers.loc2.judge import Attempt, judged
from xview_localizer.matchers.loc2.settings import PATCH_PX, Settings
from xview_localizer.runtime.bundle import fitted
from xview_localizer.runtime.checkpoint import tensors_under
from xview_localizer.sensors.frame import Frame

_PUBLISHED = (
    "a model.pt from https://drive.google.com/drive/folders/1JQHSxN-IRViKdFri2m9JtLMR_JdFLBIO"
)
_TYPICAL_DEPTH_M = 12.0  # relative depth is scaled to this median, only so that the cap applies
_KEPT_TILES = 32


class _Ground(NamedTuple):
    virtual: VirtualCamera
    picture: Tensor  # bytes
    descriptors: Tensor
    points: Tensor
    valid: Tensor


class Loc2Matcher(LearnedMatcher):
    layers: tuple[str, ...] = ("imagery",)

    def __init__(self, config: Config) -> None:
        super().__init__(config, _PUBLISHED)
        settings = self.settings = self.bundle.settings(Settings)
        tensors, origin = self.bundle.tensors, self.bundle.description.origin
        self.depth = DepthSource(config, self.runtime, settings.lens)
        self.sensors = "image", *self.depth.sensors
        self.reach_m = settings.aerial_m / math.sqrt(2)
        sizes = settings.backbone_width, settings.backbone_blocks
        self.backbone = Backbone(tensors_under(tensors, "backbone."), *sizes, origin)
        self.heads = fitted(lambda: Heads(settings), tensors_under(tensors, "heads."), origin)
        self.dustbin = self.heads.dustbin_score.detach().to(self.runtime.device)
        self._sizes_px = {"ground": settings.image_px, "aerial": (settings.aerial_px,) * 2}
        self.describe_ground, self.describe_aerial = (
            self.engine(view, Describer(self.backbone, Method(self.heads, view), *size_px))
            for view, size_px in self._sizes_px.items()
        )
        self._aerial = remembered(self._described_tile, _KEPT_TILES)

    def examples(self, cameras: Sequence[Pinhole] | None) -> Iterator[Example]:
        yield self.describe_ground, (examples.picture(*self._sizes_px["ground"]),)
        yield self.describe_aerial, (examples.picture(*self._sizes_px["aerial"]),)
        yield from self.depth.examples()

    def look_ahead(self, frame: Frame, patch: MapPatch, pose: Pose2) -> None:
        self._aerial(patch, self._tile_pose(frame, Start(pose, tracked=True)))

    def match(self, frame: Frame, patch: MapPatch, region: SearchRegion) -> Match:
        settings, view, nothing = self.settings, frame.views[0], Match(frame.stamp_ns, region)
        panoramic = settings.camera == "panorama"
        if panoramic and len(frame.views) == 1 and isinstance(view.camera, Pinhole):
            raise SensorError(
                "this model is for panoramas; give one, or a ring of cameras, or a KITTI model"
            )
        ground_at = cache(lambda turn_rad: self._ground(frame, turn_rad))

        def attempt(start: Start) -> Attempt | str:
            tile, descriptors = self._aerial(patch, self._tile_pose(frame, start))
            if descriptors is None:
                return tile.fault()
            # A panorama's model of known heading wants north ahead.
            north_rad = math.pi / 2 - (start.pose @ view.pose).yaw_rad
            ground = ground_at(north_rad if panoramic and settings.known_heading else 0.0)
            return self._attempt(ground, tile, descriptors)

        judge = partial(
            judged, settings=settings, config=self.config.loc2, metric=self.depth.metric
        )
        spans = settings.prior_radius_m, settings.yaw_range_rad
        starts = starts_over(region, *spans, self.config.search.max_starts, frame.stamp_ns)
        return best_of(nothing, *starts, attempt, judge)

    def _tile_pose(self, frame: Frame, start: Start) -> Pose2:
        """A pinhole model wants the heading to the right, and a panorama's wants north up."""
        settings, camera = self.settings, start.pose @ frame.views[0].pose
        if settings.camera == "panorama":
            camera = camera._replace(yaw_rad=0.0)
        # On this grid, the camera is at most half as far off as the model's priors were.
        steps = settings.prior_radius_m / math.sqrt(2), settings.yaw_range_rad
        return on_grid(camera, *steps) if start.tracked else camera

    def _described_tile(
        self, maps: Sequence[Map], frame: LocalFrame, pose: Pose2
    ) -> tuple[Tile, Tensor | None]:
        size_px, side_m = self.settings.aerial_px, self.settings.aerial_m
        tile = cut_tile(imagery_among(maps), frame, pose, size_px, side_m / size_px)
        if tile.fault():
            return tile, None
        return tile, self.describe_aerial(to_tensor(tile.image, self.runtime.device))[0][0]

    def _ground(self, frame: Frame, turn_rad: float) -> _Ground:
        virtual = VirtualCamera.at(frame.views[0], self.settings.lens, turn_rad)
        image = render(frame.views, virtual, self.runtime.device)
        depth = self.depth.at(frame, virtual, image, PATCH_PX)
        descriptors = self.describe_ground(image)[0][
            0
        ]  # after the uploads, which would wait for it
        if not self.depth.metric:
            depth = depth * _TYPICAL_DEPTH_M / depth.nanmedian()
        points, valid = cells.lift(depth, virtual.camera, self.settings.max_depth_m)
        return _Ground(virtual, to_bytes(image), descriptors, points, valid)

    def _attempt(self, ground: _Ground, tile: Tile, descriptors: Tensor) -> Attempt:
        settings, setting = self.settings, self.config.loc2.solver
        aerial = cells.aerial_points(settings.aerial_cells, settings.aerial_m, descriptors.device)
        scores = cells.pair_scores(descriptors, ground.descriptors, ground.valid)
        robust = settings.ransac if setting == "auto" else setting == "ransac"
        fit, pairs = (solver.ransac if robust else solver.weighted_fit)(
            cells.pair_probabilities(scores, self.dustbin), ground.points, aerial
        )
        ends = ground.points[pairs.ground_cell], aerial[pairs.aerial_cell]
        return Attempt(ground.virtual, ground.picture, tile, ground.valid.sum(), fit, pairs, *ends)
