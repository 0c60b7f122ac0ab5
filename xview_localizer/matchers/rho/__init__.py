"""RHO and OrienterNet: cameras lifted to a bird's-eye view, and matched at every pose."""
