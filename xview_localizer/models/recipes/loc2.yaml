# Compact Loc² for a pinhole camera.
backbone: timm/resnet18.a1_in1k
settings:
  compact: true
  head_widths: [64]
  image_px: [416, 128]
  aerial_px: 288
  aerial_m: 72
  aerial_cells: 36
  ahead_m: 16
  max_depth_m: 35
  prior_radius_m: 21
  ransac: true
degraded_share: 0.1
steps: 2400
learning_rate: 0.003
losses: {vce: 0.05}
half: true
licence: Apache-2.0, as is the part of timm/resnet18.a1_in1k that it holds.
