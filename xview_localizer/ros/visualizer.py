"""The `visualizer` node. Its own process, so that drawing never holds up the localizer."""

import math
from collections import deque
from typing import Any

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

import xview_localizer.msg as msg
from xview_localizer.ros import markers, match_message, messages
from xview_localizer.ros.spin import ros_context
from xview_localizer.viz.pictures import draw_correspondences, draw_likelihood

_PERIOD_S = 0.2
_TRACK_POINTS, _TRACK_STEP_M = 1000, 2.0


class Visualizer(Node):
    """Draws the latest match, once for each topic and again for each newcomer to it."""

    def __init__(self) -> None:
        super().__init__("visualizer")
        self._latest: Any = None
        self._search: Any = None  # the latest match that has a likelihood
        self._track: deque[tuple[float, float]] = deque(maxlen=_TRACK_POINTS)
        self._pose_frame = ""
        self._shown: dict[str, tuple[object, int]] = {}
        self._pictures = self.create_publisher(Image, "~/correspondences", 2)
        self._likelihoods = self.create_publisher(Image, "~/likelihood", 2)
        self._map = self.create_publisher(MarkerArray, "~/map", 2)
        self._matches = self.create_publisher(MarkerArray, "~/matches", 2)
        self._tracks = self.create_publisher(MarkerArray, "~/track", 2)
        self.create_subscription(msg.Match, "localizer/match", self._on_match, 5)
        self.create_subscription(PoseWithCovarianceStamped, "localizer/pose", self._on_pose, 1)
        self.create_timer(_PERIOD_S, self._draw, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _on_match(self, message: Any) -> None:
        self._latest = message
        if len(message.likelihood):
            self._search = message

    def _on_pose(self, message: Any) -> None:
        position = message.pose.pose.position
        self._pose_frame = message.header.frame_id
        if not self._track or math.dist(self._track[-1], (position.x, position.y)) > _TRACK_STEP_M:
            self._track.append((position.x, position.y))

    def _due(self, publisher: Any, content: object) -> bool:
        listeners = publisher.get_subscription_count()
        shown, heard_by = self._shown.get(publisher.topic_name, (None, 0))
        self._shown[publisher.topic_name] = content, listeners
        return bool(listeners and (content != shown or listeners > heard_by))

    def _draw(self) -> None:
        # Markers are stamped zero, which RViz places without waiting for TF.
        if self._track and self._due(self._tracks, self._track[-1]):
            track = markers.track_marker(messages.header(0, self._pose_frame), self._track)
            self._tracks.publish(MarkerArray(markers=[track]))
        if self._search and self._due(self._likelihoods, self._search.header):
            match, patch, _ = match_message.unpack(self._search)
            assert match.likelihood
            picture = draw_likelihood(match, match.likelihood, patch)
            self._likelihoods.publish(messages.image(self._search.header, picture))
        if not (latest := self._latest):
            return
        timeless = messages.header(0, latest.header.frame_id)
        if self._due(self._pictures, latest.header):
            picture = draw_correspondences(*match_message.unpack(latest))
            self._pictures.publish(messages.image(latest.header, picture))
        if self._due(self._matches, latest.header):
            match, _, _ = match_message.unpack(latest)
            self._matches.publish(MarkerArray(markers=markers.match_markers(timeless, match)))
        if self._due(self._map, tuple(latest.patch.centre)):
            _, patch, _ = match_message.unpack(latest)
            self._map.publish(MarkerArray(markers=markers.patch_markers(timeless, patch)))


def main() -> None:
    with ros_context():
        rclpy.spin(Visualizer())
