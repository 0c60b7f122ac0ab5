"""Reading an OpenStreetMap file as a stream of tagged shapes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import osmium

from xview_localizer.errors import MapError

SUFFIXES = (".osm", ".pbf", ".osm.bz2", ".osm.gz")

# Packs outlive releases, so they keep everything that can be seen from the street.
_LINE_KEYS = ("highway", "railway", "barrier", "natural", "waterway")
_PLACE_KEYS = (
    *("amenity", "natural", "highway", "barrier", "shop", "tourism"),
    *("public_transport", "emergency", "man_made"),
)
_AREA_KEYS = (
    *_PLACE_KEYS,
    *("building", "area:highway", "landcover", "landuse", "leisure", "waterway"),
)
_KEPT_KEYS = frozenset(
    (
        *(*_LINE_KEYS, *_AREA_KEYS, "area", "indoor", "parking", "service", "oneway", "lanes"),
        *("width", "height", "min_height", "building:levels", "building:min_level"),
        *("level", "layer", "location", "tunnel", "bridge", "covered"),
    )
)


class Element(NamedTuple):
    """A node, an open or closed way, or an area. A closed way can come as both of the last two."""

    tags: dict[str, str]
    wkb_hex: str  # in longitude and latitude


def read_elements(path: Path, scratch: Path) -> Iterator[Element]:
    """Node positions go to a file in `scratch`, so that a country needs no more than a town."""
    shapes = osmium.geom.WKBFactory()
    make: dict[str, Any] = {
        "n": shapes.create_point,
        "w": shapes.create_linestring,
        "a": shapes.create_multipolygon,
    }
    try:
        objects = (
            osmium.FileProcessor(path, osmium.osm.NODE | osmium.osm.WAY | osmium.osm.RELATION)
            .with_locations(f"sparse_file_array,{scratch / 'nodes'}")
            .with_areas(osmium.filter.KeyFilter(*_AREA_KEYS))
            .with_filter(
                osmium.filter.EntityFilter(osmium.osm.NODE | osmium.osm.WAY | osmium.osm.AREA)
            )
        )
        for keys, kind in (
            (_PLACE_KEYS, osmium.osm.NODE),
            (_LINE_KEYS, osmium.osm.WAY),
            (_AREA_KEYS, osmium.osm.AREA),
        ):
            has_key = osmium.filter.KeyFilter(*keys)
            has_key.enable_for(kind)
            objects.with_filter(has_key)
        for item in objects:
            try:
                wkb_hex = make[item.type_str()](item)
            except (RuntimeError, osmium.InvalidLocationError):
                continue  # Extracts cut ways at their edge, and editors leave rings open.
            tags = {key: value for key, value in item.tags if key in _KEPT_KEYS}
            if isinstance(item, osmium.osm.Area) and not item.from_way():
                tags["type"] = "multipolygon"
            yield Element(tags, wkb_hex)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise MapError(
            f"cannot read {path} as OpenStreetMap data ({error}); download it again or, if an "
            "editor saved it, run it through `osmium sort` and `osmium renumber`"
        ) from error
