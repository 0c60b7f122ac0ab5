# A square of the map. Points are flattened x, y pairs, in metres in the map frame.
float64[2] centre
float64 half_size
float32[] rings      # closed building outlines and courtyards, one after another
uint32[] ring_sizes  # the number of points in each
float32[] roads      # two points for each segment
float32[] footways
