"""A bag's frames, labelled by a reference or by where `footprint` tracks."""

import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xview_localizer.config import Config, Depth
from xview_localizer.errors import InputError
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.health import Health
from xview_localizer.maps.sources import Map, open_map
from xview_localizer.replay.bag import open_recording
from xview_localizer.replay.captures import each_capture
from xview_localizer.replay.recording import IMAGE_TYPES
from xview_localizer.replay.run import replay
from xview_localizer.replay.tables import Track, read_reference
from xview_localizer.replay.trajectory import read_trajectory
from xview_localizer.sensors.capture import Capture
from xview_localizer.tracking.integrity import State
from xview_localizer.training.sources import Labelled

_REFERENCE_GAP_S, _TRACKING_GAP_S = 1.0, 0.1  # no pose is interpolated across a longer one
_APART_M = 0.5  # a standing vehicle would otherwise give the same sample over and over


class Labels(NamedTuple):
    origin: LocalFrame
    stamps_ns: Array
    poses: Array  # (N, 3)
    longest_gap_s: float

    @classmethod
    def of(cls, track: Track) -> "Labels":
        origin = LocalFrame(track.lat[0], track.lon[0])
        return cls(origin, track.stamp_ns, origin.to_poses(*track[1:]), _REFERENCE_GAP_S)

    def at(self, stamp_ns: int) -> Pose2 | None:
        after = int(np.searchsorted(self.stamps_ns, stamp_ns))
        if after < len(self.poses) and self.stamps_ns[after] == stamp_ns:
            return Pose2.of(self.poses[after])
        both = slice(after - 1, after + 1)
        times_s = (self.stamps_ns[both] - stamp_ns) / 1e9
        if not 0 < after < len(self.poses) or np.ptp(times_s) > self.longest_gap_s:
            return None
        x_m, y_m, yaw_rad = self.poses[both].T
        return Pose2.of(
            np.array([np.interp(0, times_s, v) for v in (x_m, y_m, np.unwrap(yaw_rad))])
        )


def tracked(bag: Path, maps: Sequence[Map], config: Config) -> Labels:
    """These lie on the map by construction, which a surveyed reference need not."""
    config = config.model_copy(update={"method": "footprint", "model": ""})
    with open_recording(bag) as recording, tempfile.TemporaryDirectory() as folder:
        origin = LocalFrame(**replay(recording, maps, config, Path(folder), report=False)["origin"])
        rows = read_trajectory(Path(folder) / "trajectory.csv", origin)
    if not (held := rows.state == State.TRACKING.value).any():
        raise InputError(f"footprint never tracks in {bag}; give a drive among mapped buildings")
    return Labels(origin, rows.stamp_ns[held], rows.pose[held], _TRACKING_GAP_S)


def read(
    bag: Path, labels: Labels, maps: Sequence[Map], config: Config, sensors: Collection[str]
) -> Iterator[Labelled]:
    health, kept = Health({config.method: sensors}), list[Pose2]()

    def labelled(capture: Capture) -> Labelled | None:
        truth = labels.at(capture.stamp_ns)
        if not truth or (kept and truth.distance_m(kept[-1]) < _APART_M):
            return None
        frame = capture.frame()
        kept.append(truth)
        return Labelled(frame, maps, labels.origin, truth)

    with open_recording(bag) as recording:
        yield from filter(None, each_capture(recording, config, sensors, labelled, health))
    if not kept:
        cause = health.matching_fault() or "check that the poses' stamps are this drive's"
        raise InputError(f"no frame of {bag} has a pose; {cause}")


class Simulated(NamedTuple):
    """A folder that `xview simulate` wrote."""

    folder: Path

    @classmethod
    def at(cls, path: Path) -> "Simulated | None":
        return cls(path) if (path / "scenario.json").is_file() else None

    @property
    def world(self) -> str:
        """Made-up towns all lie at one spot on the globe, and are told apart by their maps."""
        try:
            return str(
                json.loads((self.folder / "scenario.json").read_bytes())["files"].get("map.osm", "")
            )
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.folder}/scenario.json is damaged; simulate again") from error

    def maps(self, given: Sequence[Map]) -> list[Map]:
        files = (self.folder / name for name in ("aerial.tif", "map.osm"))
        return [
            *(open_map(file) for file in files if file.exists()),
            *(() if self.world else given),
        ]

    def config(self, config: Config, exact_depth: bool) -> Config:
        """With all of its cameras, and with its own depth if that is wanted."""
        with open_recording(self.folder / "drive.mcap") as recording:
            cameras = [
                n for n, topic in recording.topics.items() if topic.msgtype == IMAGE_TYPES[1]
            ]
        topics = config.topics.model_copy(update={"image": ",".join(cameras)})
        depth = Depth(source="topic") if exact_depth else config.depth
        return config.model_copy(update={"topics": topics, "depth": depth})

    def read(
        self, maps: Sequence[Map], config: Config, sensors: Collection[str]
    ) -> Iterator[Labelled]:
        labels = Labels.of(read_reference(self.folder / "reference.csv"))
        return read(self.folder / "drive.mcap", labels, maps, config, sensors)
