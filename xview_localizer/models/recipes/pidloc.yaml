# Compact PIDLoc's features. Its estimators come next, in pidloc_estimators.
backbone: timm/resnet18.a1_in1k
settings:
  compact: true
  levels:
    - {stride: 16, channels: 16, step_m: 8.0, step_deg: 4.0, border_px: 0}
    - {stride: 8, channels: 24, step_m: 2.5, step_deg: 2.0, border_px: 0}
    - {stride: 4, channels: 24, step_m: 0.8, step_deg: 0.8, border_px: 0}
  has_estimator: false
  iterations: 3
  points: 256
  max_range_m: 35
  image_px: [384, 112]
  aerial_px: 256
  metres_per_pixel: 0.3
  ahead_m: 16
  prior_radius_m: 21
degraded_share: 0.1
steps: 1500
learning_rate: 0.002
losses: {triplet: 0.2}
half: true
licence: Apache-2.0, as is the part of timm/resnet18.a1_in1k that it holds.
