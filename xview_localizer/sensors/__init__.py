"""From ROS messages to typed readings in the vehicle's frame."""
