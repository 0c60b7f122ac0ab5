"""Writing messages as a bag."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from rosbags import interfaces as qos
from rosbags.rosbag2 import StoragePlugin, Writer

from xview_localizer.replay import messages
from xview_localizer.replay.recording import Record

_UNSET = qos.QosTime(0, 0)
_LATCHED = qos.Qos(
    history=qos.QosHistory.KEEP_LAST,
    depth=1,
    reliability=qos.QosReliability.RELIABLE,
    durability=qos.QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=qos.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


def write_bag(path: Path, records: Iterable[Record]) -> None:
    """One MCAP file, which rosbag2 and Foxglove also open."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        folder = Path(scratch) / "bag"
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = {}
            for time_ns, topic, message in records:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic,
                        message.__msgtype__,
                        typestore=messages.STORE,
                        offered_qos_profiles=[_LATCHED] if topic == "/tf_static" else [],
                    )
                writer.write(connections[topic], time_ns, messages.serialize(message))
        next(folder.glob("*.mcap")).replace(path)
