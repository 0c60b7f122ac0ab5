"""Recordings in; trajectories, figures and reports out."""
