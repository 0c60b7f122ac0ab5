# Made from xview_localizer/config.py by `make generated`.
/**:
  ros__parameters:
    # The matcher.
    method: "footprint"
    frames:
      # The local east-north-up frame.
      map: "map"
      # The drifting, continuous frame.
      odom: "odom"
      # The frame whose pose is estimated.
      base: "base_link"
    topics:
      # The bag's LiDAR topic, if it has several.
      points: ""
      # The bag's IMU topic, if it has several.
      imu: ""
      # The bag's GNSS topic, if it has several.
      fix: ""
      # The bag's odometry topic, if it has several.
      odom: ""
    origin:
      # Latitude of the map frame's origin.
      lat: 0.0
      # Its longitude. With both at 0, the origin is the middle of the map or, for a map over 50
      # km across, the first fix.
      lon: 0.0
    gnss:
      # Error per axis of a fix that reports no covariance.
      unknown_sigma_m: 22.0
      # How long a GNSS error lasts before it has changed.
      bias_time_s: 60.0
    search:
      # How far round the GNSS track to look for the vehicle.
      radius_m: 90.0
    tracking:
      # Distance over which the map must agree before `tracking` is declared.
      min_distance_m: 10.0
      # Matches and fixes later than this are dropped.
      max_delay_s: 5.0
    footprint:
      # LiDAR returns farther than this are ignored.
      max_range_m: 60.0
    node:
      # Configure and activate without a lifecycle manager.
      autostart: true
      # Rate of the pose and of TF.
      rate_hz: 50.0
      # Broadcast `map` to `odom`.
      publish_tf: true
      # How far ahead `map` to `odom` is stamped.
      transform_tolerance_s: 0.1
