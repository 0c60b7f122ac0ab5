"""Sensor messages for sources that are not bags, so that these too go through the one decoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from xview_localizer.geometry.camera import Camera, Panorama
from xview_localizer.geometry.pose import Array, Pose2
from xview_localizer.geometry.rotation import planar_transform, yaw_quaternion

STORE = get_typestore(Stores.ROS2_JAZZY)
BASE = "base_link"
Numbers = Sequence[float] | Array


def serialize(message: Any) -> bytes:
    return bytes(STORE.serialize_cdr(message, message.__msgtype__))


def cloud(stamp_ns: int, frame_id: str, points: Array) -> Any:
    """x, y and z in metres and, if there is a fourth column, seconds from the stamp."""
    data, names = np.ascontiguousarray(points, "<f4").reshape(-1).view(np.uint8), (*"xyz", "time")
    fields = [
        _make("sensor_msgs/PointField", names[k], 4 * k, 7, 1) for k in range(points.shape[1])
    ]
    layout = 1, len(points), fields, False, 4 * len(fields), len(data)
    return _make("sensor_msgs/PointCloud2", _header(stamp_ns, frame_id), *layout, data, False)


def compressed_image(stamp_ns: int, frame_id: str, kind: str, data: Array) -> Any:
    return _make("sensor_msgs/CompressedImage", _header(stamp_ns, frame_id), kind, data)


def depth(stamp_ns: int, frame_id: str, depth_mm: Array) -> Any:
    (height, width), data = depth_mm.shape, depth_mm.astype("<u2").reshape(-1).view(np.uint8)
    layout = height, width, "16UC1", 0, 2 * width
    return _make("sensor_msgs/Image", _header(stamp_ns, frame_id), *layout, data)


def camera_info_of(stamp_ns: int, frame_id: str, camera: Camera) -> Any:
    size, projection = (camera.width, camera.height), np.zeros((3, 4))
    if isinstance(camera, Panorama):
        return camera_info(stamp_ns, frame_id, *size, projection, "equirectangular")
    projection[:, :3] = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return camera_info(stamp_ns, frame_id, *size, projection)


def camera_info(
    stamp_ns: int,
    frame_id: str,
    width: int,
    height: int,
    projection: Array,
    model: str = "plumb_bob",
) -> Any:
    """Of a camera without distortion, from its 3 x 4 projection."""
    lens = (
        model,
        np.zeros(5),
        projection[:, :3].ravel(),
        np.eye(3).ravel(),
        projection.ravel(),
    )
    whole = _make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return _make(
        "sensor_msgs/CameraInfo", _header(stamp_ns, frame_id), height, width, *lens, 0, 0, whole
    )


def imu(stamp_ns: int, frame_id: str, attitude: Rotation, rate_rad_s: Numbers) -> Any:
    unknown, absent = np.zeros(9), np.array([-1.0] + [0] * 8)
    return _make(
        "sensor_msgs/Imu",
        _header(stamp_ns, frame_id),
        *(_quaternion(attitude.as_quat()), unknown),
        *(_vector(rate_rad_s), unknown),
        *(_vector((0, 0, 0)), absent),
    )


def fix(stamp_ns: int, frame_id: str, lat_lon_altitude: Numbers, sigma_m: float) -> Any:
    header, status = _header(stamp_ns, frame_id), _make("sensor_msgs/NavSatStatus", 0, 1)
    covariance = np.eye(3).ravel() * sigma_m**2
    return _make("sensor_msgs/NavSatFix", header, status, *lat_lon_altitude, covariance, 1)


def odometry(stamp_ns: int, pose: Pose2, ahead_m_s: float, left_m_s: float, rad_s: float) -> Any:
    position = _make("geometry_msgs/Point", pose.x_m, pose.y_m, 0.0)
    placed = _make("geometry_msgs/Pose", position, _quaternion(yaw_quaternion(pose.yaw_rad)))
    twist = _make("geometry_msgs/Twist", _vector((ahead_m_s, left_m_s, 0)), _vector((0, 0, rad_s)))
    return _make(
        "nav_msgs/Odometry",
        _header(stamp_ns, "odom"),
        BASE,
        _make("geometry_msgs/PoseWithCovariance", placed, np.zeros(36)),
        _make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
    )


def transforms(stamp_ns: int, parent: str, parent_from: Mapping[str, Array]) -> Any:
    """`parent_from` has a 4 x 4 transform for each child frame."""
    links = []
    for child, matrix in parent_from.items():
        rotation = _quaternion(Rotation.from_matrix(matrix[:3, :3]).as_quat())
        link = _make("geometry_msgs/Transform", _vector(matrix[:3, 3]), rotation)
        links.append(
            _make("geometry_msgs/TransformStamped", _header(stamp_ns, parent), child, link)
        )
    return _make("tf2_msgs/TFMessage", links)


def odom_transform(stamp_ns: int, pose: Pose2) -> Any:
    odom_from_base = planar_transform(pose)
    return transforms(stamp_ns, "odom", {BASE: odom_from_base})


def _make(name: str, *fields: Any) -> Any:
    return STORE.types[name.replace("/", "/msg/")](*fields)


def _header(stamp_ns: int, frame_id: str) -> Any:
    stamp = _make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
    return _make("std_msgs/Header", stamp, frame_id)


def _vector(xyz: Numbers) -> Any:
    return _make("geometry_msgs/Vector3", *map(float, xyz))


def _quaternion(xyzw: Numbers) -> Any:
    return _make("geometry_msgs/Quaternion", *map(float, xyzw))
