"""The localizer and the visualizer on live topics, and RViz if asked for."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "xview_localizer"
SENSORS = {"points": "PointCloud2", "imu": "Imu", "fix": "NavSatFix", "odom": "Odometry"}


def generate_launch_description() -> LaunchDescription:
    config = Path(get_package_share_directory(PACKAGE)) / "config"
    optional = [
        ("config", str(config / "default.yaml"), "The localizer's parameter file"),
        ("use_sim_time", "false", "Follow /clock"),
        ("visualizer", "true", "Draw the matches for whoever subscribes"),
        ("rviz", "false", "Start RViz"),
        *((name, name, f"The {kind} topic") for name, kind in SENSORS.items()),
    ]
    clock = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    map_path = {"map": ParameterValue(LaunchConfiguration("map"), value_type=str)}
    return LaunchDescription(
        [
            DeclareLaunchArgument("map", description="A map pack or an OpenStreetMap file"),
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in optional),
            Node(
                package=PACKAGE,
                executable="localizer",
                output="screen",
                parameters=[LaunchConfiguration("config"), clock, map_path],
                remappings=[(name, LaunchConfiguration(name)) for name in SENSORS],
                on_exit=Shutdown(),
            ),
            Node(
                package=PACKAGE,
                executable="visualizer",
                output="screen",
                parameters=[clock],
                condition=IfCondition(LaunchConfiguration("visualizer")),
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(config / "localizer.rviz")],
                parameters=[clock],
                remappings=[("/points", LaunchConfiguration("points"))],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
