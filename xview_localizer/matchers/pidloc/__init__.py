"""PIDLoc: a pose moved, coarse to fine, until points look alike in the ground and aerial images."""
