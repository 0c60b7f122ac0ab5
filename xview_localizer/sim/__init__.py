"""Simulated drives through a world that differs from its map, as real ones do."""
