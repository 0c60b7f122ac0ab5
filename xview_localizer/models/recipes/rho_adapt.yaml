# Adapts an RHO model to the cameras and streets of a few short drives.
repeats: 4
degraded_share: 0.1
single_views: true
prior_deg: 10
rotations: 128
steps: 300
learning_rate: 0.0005
losses: {depth: 0.5, layout: 3}
