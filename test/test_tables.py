import pytest

from xview_localizer.errors import InputError
from xview_localizer.geometry.geodesy import GeoPose
from xview_localizer.replay.tables import Prior, read_priors

HEADER = "stamp_ns,lat,lon,yaw_deg,radius_m,yaw_range_deg"
ROW = "1700000000000000001,49.5,8.25,-90,29,10"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        f"\ufeff{HEADER.upper()}\r\n\r\n{ROW}\r\n,,,,,\r\n",
        f"Priors of Monday\n{HEADER}\n{ROW}\n".replace(",", "\t"),
        f"{HEADER}\n{ROW}".replace(",", ";").replace(".", ","),
        "note, lon, lat, stamp_ns, yaw_range_deg, radius_m, yaw_deg\n"
        '"a, b", 8.25, 49.5, 1700000000000000001, 10, 29, -90',
    ],
)
def test_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "priors.csv").write_bytes(text.encode())
    assert read_priors(tmp_path / "priors.csv") == [
        Prior(1700000000000000001, GeoPose(49.5, 8.25, -90), 29, 10)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lacks the column stamp_ns"),
        (HEADER, "has no rows"),
        (f"{HEADER.replace('lon', 'lng')}\n{ROW}", "lacks the column lon"),
        (
            f"{HEADER}\n1.7E+18,49,8,0,29,10",
            "line 2: stamp_ns is '1.7E\\+18'; give whole nanoseconds",
        ),
        (f"{HEADER}\n{ROW}\n1,149,8,0,29,10", "line 3: lat is '149'"),
        (f"{HEADER}\n1,49,8,0,29", "line 2: yaw_range_deg is ''"),
        (f"{HEADER}\n1,49,8,0,1e9,10", "radius_m is '1e9'; give a number from 0 to 300"),
        (f"{HEADER}\n{ROW.replace('.', ',')}", "more cells than the header"),
    ],
)
def test_bad_table_is_refused_by_line_and_column(tmp_path, text, cause):
    (tmp_path / "priors.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_priors(tmp_path / "priors.csv")
