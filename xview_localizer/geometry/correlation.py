"""Scoring a template at every position and heading over a raster."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby

import numpy as np
from scipy import fft

from xview_localizer.geometry.pose import Array


def correlate_turning(
    raster_at: Callable[[int], Array],
    template_at: Callable[[int], Array],
    steps: Iterable[int],
    steps_per_quarter: int,
) -> Iterator[tuple[int, Array]]:
    """Yield each yaw step with its scores, for every shift that keeps the template inside.

    Arrays are square, (channels, rows north, columns east), and channels are summed. Turning a
    template a quarter forwards equals turning the raster a quarter back, so four headings share
    one template's transform. `template_at(step)` is asked only for steps within the first quarter.
    `raster_at(quarters)` gives the raster's values, unturned, for a template that many quarters
    on: it differs between quarters only if channels hold directions.
    """

    @cache
    def raster_spectrum(quarters: int) -> tuple[Array, int, int]:
        raster = np.rot90(raster_at(quarters), quarters, axes=(1, 2))
        size = fft.next_fast_len(raster.shape[-1], real=True)
        return fft.rfft2(raster, (size, size)), size, raster.shape[-1]

    def within_quarter(step: int) -> int:
        return step % steps_per_quarter

    for first, group in groupby(sorted(steps, key=within_quarter), within_quarter):
        template, conjugate = template_at(first), None
        for step in group:
            quarters = step // steps_per_quarter % 4
            spectrum, size, width = raster_spectrum(quarters)
            if conjugate is None:
                # Axis by axis, which skips rows that are padding going in or unwanted coming out.
                conjugate = fft.fft(fft.rfft(template, size), size, axis=1).conj()
            shifts = width - template.shape[-1] + 1
            product = (conjugate * spectrum).sum(0)
            scores = fft.irfft(fft.ifft(product, axis=0)[:shifts], size)[:, :shifts]
            yield step, np.rot90(scores, -quarters)
