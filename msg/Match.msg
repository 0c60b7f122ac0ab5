# One frame against the map, with all that is needed to draw it.
# Points are flattened, in metres. The levelled frame is the base frame without roll and pitch.
std_msgs/Header header  # the sensor's stamp, and the map frame
string method           # the one that made this match
bool accepted           # whether this frame can be trusted alone
string declined         # if not, why
Mode[] modes            # best first
float64 explained       # the share of the frame that the best mode finds on the map

float64[3] search_centre  # x, y and yaw
float64 search_radius     # zero if only the tracker's hypotheses were examined
float64 search_yaw_range  # half-width

float32[] base_points  # x, y of each thing seen, in the levelled frame
float32[] map_points   # x, y of its partner in the map frame
bool[] inliers

float32[] likelihood  # a square grid, rows running north; empty unless there was a search
float64[2] likelihood_corner
float64 likelihood_cell

float32[] scan  # x, y, z of a thinned scan, in the levelled frame
MapPatch patch

# Only from camera methods: the pictures that the network saw, as JPEG.
uint8[] ground_image
float32[] image_points  # column and row in it of each thing seen
uint8[] aerial_image    # empty if the map is OpenStreetMap
float64[3] aerial_pose  # of its middle, with x to the right
float64 aerial_metres_per_pixel
