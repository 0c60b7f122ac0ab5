"""The nodes, and the only folder that imports ROS."""
