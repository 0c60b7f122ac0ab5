# The two weights of compact RHO's fusion, on whole panoramas. It starts from the single views' model.
only: [fusion_]
dense: false
rotations: 64
steps: 60
batch: 2
learning_rate: 0.05
weight_decay: 0
validations: 2
calibrate: false  # that of single views is the stricter
half: true
