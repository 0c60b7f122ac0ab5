"""What every recording offers, and which of its topics feed the localizer."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from xview_localizer.config import Topics
from xview_localizer.errors import InputError

SENSOR_TYPES = {
    "points": "sensor_msgs/msg/PointCloud2",
    "imu": "sensor_msgs/msg/Imu",
    "fix": "sensor_msgs/msg/NavSatFix",
    "odom": "nav_msgs/msg/Odometry",
}
TF_TYPE = "tf2_msgs/msg/TFMessage"
POSE_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"


class Topic(NamedTuple):
    msgtype: str
    messages: int


class Record(NamedTuple):
    time_ns: int  # when it was recorded, which is not its stamp
    topic: str
    message: Any


class Recording(Protocol):
    path: Path
    topics: dict[str, Topic]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Messages as objects, in the order recorded."""

    def serialized(self, topics: Collection[str]) -> Iterator[Record]:
        """The same as the bytes that ROS 2 sends."""


def choose_inputs(
    recording: Recording, wanted: Topics, needed: Collection[str], optional: Collection[str]
) -> dict[str, str]:
    """The localizer's name for each topic that it will read."""
    inputs = {}
    for topic, (msgtype, _) in recording.topics.items():
        name = topic.rpartition("/")[2]
        # By name as well as type: any other pose could be a reference.
        if (msgtype, name) in ((TF_TYPE, "tf"), (TF_TYPE, "tf_static"), (POSE_TYPE, "initialpose")):
            inputs[topic] = name
    for sensor in (*needed, *optional):
        msgtype, chosen = SENSOR_TYPES[sensor], getattr(wanted, sensor)
        offered = [name for name, topic in recording.topics.items() if topic.msgtype == msgtype]
        fitting = [name for name in offered if not chosen or name.strip("/") == chosen.strip("/")]
        if len(fitting) == 1:
            inputs[fitting[0]] = sensor
        elif offered:
            fault = f"no {msgtype} topic {chosen}" if chosen else f"several {msgtype} topics"
            raise InputError(
                f"{recording.path} has {fault}; choose from {', '.join(offered)} "
                f"with --{sensor}-topic"
            )
        elif chosen or sensor in needed:
            raise InputError(f"{recording.path} has no {msgtype} messages; record `{sensor}` too")
    return inputs
