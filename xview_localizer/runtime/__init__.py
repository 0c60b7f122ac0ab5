"""Model bundles, the checkpoints that they come from, and running their networks."""
