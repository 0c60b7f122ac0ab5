# Compact PIDLoc's estimators. It starts from the model that has only features.
settings: {has_estimator: true}
only: [estimators.]
losses: {triplet: 0, dense: 0}
steps: 400
learning_rate: 0.001
validations: 2
calibrate: false  # the features and their votes stay as they were
half: true
