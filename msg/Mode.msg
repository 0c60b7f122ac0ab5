# One peak of a match's likelihood: a pose of the base frame in the map frame.
float64[3] pose        # x and y in metres, yaw in radians
float64[9] covariance  # of the above, row-major
float64 evidence       # log likelihood ratio against "none of these", in nats
