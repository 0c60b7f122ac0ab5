string WAITING=waiting      # no prior yet, so no pose and no TF
string SEARCHING=searching  # GNSS and odometry only
string TRACKING=tracking    # held by the map: safe to steer by
string COASTING=coasting    # was tracking, now on odometry

std_msgs/Header header
string state
string reason      # why the state is not tracking
string[] problems  # "input: cause; remedy", for each input at fault
uint32 hypotheses       # of all methods together
float64 evidence        # for the best hypothesis, in nats
float64 odometry_scale  # true distance over reported distance
float64 gyro_bias       # rad/s
