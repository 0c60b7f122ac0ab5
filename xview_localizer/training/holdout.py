"""Which samples are kept for validation: whole places, with a gap round them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from xview_localizer.training.store import Sample, digest

_SHARE = 0.05
_BLOCK_M, _GAP_M = 200.0, 40.0  # the gap is about as far as a camera sees


def split(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Training and validation. The second is empty if all of the data is from one place."""
    places = defaultdict(list)
    for sample in samples:
        world, *position_m = sample.spot
        places[world or digest(np.floor_divide(position_m, _BLOCK_M).tolist())].append(sample)
    held: list[Sample] = []
    for place in sorted(places, key=digest):
        if len(held) < _SHARE * len(samples) and len(held) + len(places[place]) <= len(samples) / 2:
            held += places[place]
    worlds = {sample.spot.world for sample in held}
    real = KDTree(np.reshape([each.spot[1:] for each in held if not each.spot.world], (-1, 3)))
    clear = real.query([sample.spot[1:] for sample in samples])[0] > _GAP_M
    kept = [
        sample
        for sample, is_clear in zip(samples, clear, strict=True)
        if (sample.spot.world not in worlds if sample.spot.world else is_clear)
    ]
    return (kept, held) if len(kept) >= len(samples) / 2 else (list(samples), [])
