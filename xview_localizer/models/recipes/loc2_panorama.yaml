# Compact Loc² for panoramas with no heading. It starts from the pinhole model.
settings:
  camera: panorama
  image_px: [704, 352]
  rows_px: [152, 232]
  known_heading: false
  aerial_px: 320
  aerial_m: 80
  aerial_cells: 40
  ahead_m: 0
  max_depth_m: 30
degraded_share: 0.1
repeats: 1
steps: 600
learning_rate: 0.002
losses: {vce: 0.05}
half: true
