"""Matching listed frames one by one, each with no memory of the others."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from xview_localizer.config import Config
from xview_localizer.errors import InputError
from xview_localizer.files import staged
from xview_localizer.geometry.pose import Array
from xview_localizer.health import Health
from xview_localizer.localizer import Job
from xview_localizer.maps.atlas import Atlas, choose_frame, require_coverage
from xview_localizer.maps.pack import MapPack
from xview_localizer.match import Match, SearchRegion
from xview_localizer.matchers import matcher_class
from xview_localizer.replay.feed import Progress, feed
from xview_localizer.replay.recording import Recording, choose_inputs
from xview_localizer.replay.tables import POSE_COLUMNS, Prior, pose_cells
from xview_localizer.sensors.readings import Cloud, Imu, Reading, Transforms
from xview_localizer.sensors.vehicle import Vehicle

_SAME_FRAME_NS = 10_000_000


def match_frames(
    recording: Recording,
    packs: Sequence[MapPack],
    priors: Sequence[Prior],
    config: Config,
    out: Path,
    progress: Progress | None = None,
) -> list[Match]:
    """Write one row per prior, in the priors' order, and return the matches."""
    for prior in priors:
        require_coverage(packs, prior.pose.lat, prior.pose.lon, prior.radius_m)
    frame = choose_frame(packs, config.origin, priors[0].pose[:2])
    assert frame
    atlas, matcher, vehicle = (
        Atlas(packs, frame),
        matcher_class(config.method)(config),
        Vehicle(config.frames),
    )
    stamps_ns = np.array([prior.stamp_ns for prior in priors])
    matches: dict[int, Match] = {}

    def match(cloud: Cloud, level_from_lidar: Array, prior: Prior) -> Match:
        # A radius of zero would mean no search at all.
        radius_m, yaw_range_rad = max(prior.radius_m, 1.0), math.radians(prior.yaw_range_deg)
        region = SearchRegion(frame.to_pose(prior.pose), radius_m, yaw_range_rad)
        patch = atlas.load(region.centre.xy, radius_m + matcher.reach_m)
        return Job(matcher, cloud, level_from_lidar, patch, region).run().match

    def take(reading: Reading) -> None:
        if isinstance(reading, Transforms):
            vehicle.rig.add(reading)
        elif isinstance(reading, Imu):
            vehicle.add_imu(reading)
        elif isinstance(reading, Cloud):
            level_from_lidar = vehicle.level_from(reading)
            for row in np.flatnonzero(
                np.abs(stamps_ns - reading.stamp_ns) < _SAME_FRAME_NS
            ).tolist():
                matches[row] = match(reading, level_from_lidar, priors[row])

    inputs = choose_inputs(recording, config.topics, matcher.sensors, ["imu"])
    with staged(out.parent) as stage:
        health = Health()
        for _ in feed(recording, inputs, take, health, progress):
            if len(matches) == len(priors) and not health.errors:
                break
        lines = [",".join([*POSE_COLUMNS, "accepted"])]
        for row, prior in enumerate(priors):
            if row not in matches:
                raise InputError(
                    f"{recording.path} has no usable scan stamped {prior.stamp_ns}; "
                    "list the scans' header stamps in the priors"
                )
            cells = pose_cells(prior.stamp_ns, frame.to_geo(matches[row].best_guess))
            lines.append(",".join([*cells, str(int(matches[row].accepted))]))
        (stage / out.name).write_text("\n".join([*lines, ""]))
    return [matches[row] for row in range(len(priors))]
