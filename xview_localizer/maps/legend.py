"""The classes of OpenStreetMap that OrienterNet and RHO know."""

AREAS, WAYS, NODES = range(3)
# For each layer, class 1 onwards. Each pattern is matched against the start of "key=value".
PATTERNS = (
    (
        "building=",
        "amenity=parking",
        "leisure=(playground|pitch)",
        "landuse=(grass|meadow|flowerbed)|landcover=grass|natural=grassland",
        "leisure=(park|garden|dog_park)",
        "landuse=forest|natural=wood",
        "natural=water|waterway=",
    ),
    (
        "barrier=(fence|yes)",
        "barrier=(wall|retaining_wall)",
        "barrier=hedge",
        "barrier=kerb",
        "building=",
        "highway=cycleway",
        "highway=(pedestrian|footway|steps|path|corridor)",
        "highway=(motorway|trunk|primary|secondary|tertiary|service|construction|track"
        "|unclassified|residential|.*_link)",
        "highway=busway",
        "natural=tree_row",
    ),
    (
        *("natural=tree", "natural=stone|barrier=block", "highway=crossing", "highway=street_lamp"),
        *("highway=traffic_signals", "highway=bus_stop", "highway=stop"),
        *("highway=motorway_junction", "public_transport=stop_position"),
        *("barrier=(gate|lift_gate|swing_gate|cycle_barrier)", "barrier=bollard"),
        *("shop=|amenity=(bank|post_office)", "amenity=(restaurant|fast_food)"),
        *("amenity=(cafe|bar|pub|biergarten)", "amenity=pharmacy", "amenity=fuel"),
        *("amenity=bicycle_(parking|rental)", "amenity=charging_station"),
        *("amenity=parking_entrance", "amenity=atm", "amenity=toilets", "amenity=vending_machine"),
        *("amenity=fountain", "amenity=waste_(basket|disposal)", "amenity=bench"),
        *("amenity=post_box", "tourism=artwork", "amenity=recycling", "highway=give_way"),
        *("amenity=clock", "emergency=fire_hydrant", "man_made=(flagpole|utility_pole)"),
        "man_made=street_cabinet",
    ),
)
CLASS_COUNTS = tuple(map(len, PATTERNS))
BUILDING, OUTLINE, ROAD = 1, 5, 8  # an area, and two ways
