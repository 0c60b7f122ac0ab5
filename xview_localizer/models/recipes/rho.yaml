# Compact RHO, on single views of any rig.
backbone: timm/resnet18.a1_in1k
settings:
  compact: true
  latent_width: 48
  matching_width: 4
  scale_bins: 73
  map_embedding: 4
  map_stages: [[16, 1], [16, 2]]
  map_decoder: [16]
  location_prior: false
  view_px: 384
  view_rows_px: 128
  pixels_per_metre: 1
  z_max_m: 36
  x_max_m: 26
  map_m: 112
  merge: summed
  max_rotations: 128
degraded_share: 0.25
single_views: true
prior_deg: 4
rotations: 128
steps: 7000
learning_rate: 0.003
losses: {depth: 0.5, layout: 3}
half: true
licence: Apache-2.0, as is the part of timm/resnet18.a1_in1k that it holds.
