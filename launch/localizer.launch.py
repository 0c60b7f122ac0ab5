"""The localizer and the visualizer on live topics, and RViz if asked for."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "xview_localizer"
SENSORS = {
    "points": "PointCloud2",
    "imu": "Imu",
    "fix": "NavSatFix",
    "odom": "Odometry",
    "image": "camera's",
    "camera_info": "CameraInfo",
    "depth": "depth image's",
}
CLOCK = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}


def localizer(context: LaunchContext) -> list[Node]:
    """Arguments left empty do not override the parameter file."""
    given = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in ("map", "method", "model", "backend")
        if LaunchConfiguration(name).perform(context)
    }
    node = Node(
        package=PACKAGE,
        executable="localizer",
        output="screen",
        parameters=[LaunchConfiguration("config"), CLOCK | given],
        remappings=[(name, LaunchConfiguration(name)) for name in SENSORS],
        on_exit=Shutdown(),
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    config = Path(get_package_share_directory(PACKAGE)) / "config"
    optional = [
        ("config", str(config / "default.yaml"), "The localizer's parameter file"),
        ("method", "", "The matcher, or several with commas between, if not the parameter file's"),
        ("model", "", "The learned methods' bundles, likewise"),
        ("backend", "", "What runs its networks, likewise"),
        ("use_sim_time", "false", "Follow /clock"),
        ("visualizer", "true", "Draw the matches for whoever subscribes"),
        ("rviz", "false", "Start RViz"),
        *((name, name, f"The {kind} topic") for name, kind in SENSORS.items()),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "map", description="Packs, OSM files or imagery, comma-separated"
            ),
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in optional),
            OpaqueFunction(function=localizer),
            Node(
                package=PACKAGE,
                executable="visualizer",
                output="screen",
                parameters=[CLOCK],
                condition=IfCondition(LaunchConfiguration("visualizer")),
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(config / "localizer.rviz")],
                parameters=[CLOCK],
                remappings=[("/points", LaunchConfiguration("points"))],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
