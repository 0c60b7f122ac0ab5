"""What really stands in a mapped place, and what a LiDAR sees of it."""

import math
from dataclasses import dataclass

import numpy as np

from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.maps.patch import MapPatch

_LAYERS = 8  # a ray is followed over or under this many things


@dataclass(frozen=True)
class Lidar:
    beams: int = 32
    lowest_deg: float = -22.0
    highest_deg: float = 10.0
    columns: int = 720
    field_deg: float = 360.0
    range_m: float = 70.0
    height_m: float = 1.9


@dataclass(frozen=True, eq=False)
class World:
    """Upright panels on flat ground."""

    edges_m: Array  # (N, 2, 2)
    bottom_m: Array
    top_m: Array
    depth_m: Array  # how far a ray may go into it, as into foliage

    @classmethod
    def like(cls, patch: MapPatch, rng: np.random.Generator, wrong: float = 0.1) -> "World":
        """The map's buildings a little out of place, some gone or rebuilt, and clutter."""
        things = []
        for ring in patch.rings:
            is_wrong, middle_m = rng.random() < wrong, ring.mean(0)
            if is_wrong and rng.random() < 0.5:
                continue
            error = rng.normal(0, (2.5, 2.5, 0.1) if is_wrong else (0.25, 0.25, 0.01))
            placed = Pose2.of(np.r_[middle_m, 0] + error).apply(ring - middle_m)
            things.append((placed, 0.0, rng.uniform(5, 14), 0.0))
        for start_m, end_m in patch.roads:
            span = complex(*(end_m - start_m))
            street = Pose2.of(np.r_[start_m, np.angle(span)])
            for along_m in np.arange(10, abs(span) - 10, 7.0):
                for side in (-1, 1):
                    things += _kerbside(street @ Pose2(along_m, 0, 0), side, rng)
        rows = [(line[k : k + 2], *rest) for line, *rest in things for k in range(len(line) - 1)]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def scan(self, lidar: Lidar, pose: Pose2, rng: np.random.Generator) -> Array:
        """(N, 3) returns in the frame of a level LiDAR above `pose`."""
        bearing_rad = np.radians(np.linspace(-0.5, 0.5, lidar.columns, False) * lidar.field_deg)
        slope = np.tan(np.radians(np.linspace(lidar.lowest_deg, lidar.highest_deg, lidar.beams)))
        ray = np.exp(1j * bearing_rad)
        start, end = (pose.inverse().apply(self.edges_m) @ (1, 1j)).T
        near = np.flatnonzero(
            np.minimum(abs(start), abs(end)) < lidar.range_m + abs(end - start) / 2
        )
        # Turned so that each ray is the real axis, an edge is hit where it crosses that axis.
        start, end = start[near] / ray[:, None], end[near] / ray[:, None]
        crosses = start.imag * end.imag < 0
        hit_m = (start.conj() * end).imag / np.where(crosses, end.imag - start.imag, 1)
        hit_m = np.where(crosses & (hit_m > 0), hit_m, math.inf)
        order = np.argsort(hit_m, axis=1)[:, :_LAYERS]
        edge, hit_m = near[order][..., None], np.take_along_axis(hit_m, order, 1)[..., None]

        height_m = lidar.height_m + np.minimum(hit_m, 1e6) * slope
        stops = (self.bottom_m[edge] < height_m) & (height_m < self.top_m[edge])
        into_m = self.depth_m[edge] * rng.random(stops.shape)
        range_m = np.where(stops, hit_m + into_m, math.inf).min(1, initial=math.inf)
        range_m = np.minimum(
            range_m, np.where(slope < 0, lidar.height_m / np.maximum(-slope, 1e-9), math.inf)
        )
        column, beam = np.nonzero(range_m < lidar.range_m)
        range_m = range_m[column, beam] + rng.normal(0, 0.02, len(beam))
        return np.asarray(range_m[:, None] * np.c_[ray.real[column], ray.imag[column], slope[beam]])


def _kerbside(
    road: Pose2, side: int, rng: np.random.Generator
) -> list[tuple[Array, float, float, float]]:
    """A parked car or van, a tree, a garden wall or a hedge, none of which is on the map."""

    def box(offset_m: float, length_m: float, width_m: float) -> Array:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * (length_m, width_m)
        return (road @ Pose2(0, side * offset_m, 0)).apply(corners / 2)

    kinds = [
        [(box(4.2, 4.4, 1.8), 0.0, 1.5, 0.0)],
        [(box(4.3, 5.8, 2.0), 0.0, 2.5, 0.0)],
        [(box(6.0, 0.3, 0.3), 0.0, 2.5, 0.0), (box(6.0, 4.0, 4.0), 2.5, 8.0, 3.0)],
        [(box(6.3, 7.0, 0.2), 0.0, rng.uniform(1.0, 2.1), 0.0)],
        [(box(6.5, 7.0, 1.0), 0.0, rng.uniform(1.2, 2.6), 0.8)],
        [],
    ]
    return kinds[rng.choice(len(kinds), p=[0.25, 0.04, 0.12, 0.08, 0.08, 0.43])]
