"""Poses, geodesy and correlation."""
