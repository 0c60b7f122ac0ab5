"""Time, odometry and integrity: from single matches to a pose that is safe to steer by."""
