"""From OpenStreetMap files to map packs, and from packs to patches round the vehicle."""
