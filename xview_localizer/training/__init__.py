"""Data sets, the training loop, and the papers' protocols."""
