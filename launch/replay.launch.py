"""A recording played to the nodes. Also takes the arguments of localizer.launch.py."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription, Shutdown
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage


def after_playing(event: ProcessExited, context: LaunchContext) -> Shutdown | None:
    """RViz stays open on the last frame, unless playing failed."""
    watching = LaunchConfiguration("rviz").perform(context).lower() in ("true", "1")
    return None if watching and not event.returncode else Shutdown()


def generate_launch_description() -> LaunchDescription:
    nodes = PythonLaunchDescriptionSource(str(Path(__file__).with_name("localizer.launch.py")))
    arguments = [("map", LaunchConfiguration("map")), ("use_sim_time", "true")]
    play = [
        *(ExecutableInPackage("xview", "xview_localizer"), "play", LaunchConfiguration("bag")),
        *("--rate", LaunchConfiguration("rate"), "--config", LaunchConfiguration("config")),
        *("--remap", "--wait-for", "localizer"),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag, or a KITTI raw drive's folder"),
            DeclareLaunchArgument(
                "map", description="Packs, OSM files or imagery, comma-separated"
            ),
            DeclareLaunchArgument("rate", default_value="1.0", description="Times real time"),
            IncludeLaunchDescription(nodes, launch_arguments=arguments),
            ExecuteProcess(cmd=play, output="screen", on_exit=after_playing),
        ]
    )
