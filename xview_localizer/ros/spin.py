"""Starting and stopping a ROS process without tracebacks."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import ExternalShutdownException

from xview_localizer.errors import XviewError


@contextmanager
def ros_context(args: list[str] | None = None) -> Iterator[None]:
    rclpy.init(args=args)
    try:
        yield
    except (KeyboardInterrupt, ExternalShutdownException):
        # Ctrl-C comes twice: from the terminal, and again from `ros2 launch`.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except XviewError as error:
        sys.exit(f"xview: {error}")
    except Exception:
        # A signal shuts the context down under whichever call is running.
        if rclpy.ok():
            raise
    finally:
        rclpy.try_shutdown()
