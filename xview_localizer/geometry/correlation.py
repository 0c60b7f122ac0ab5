"""Scoring a template at every position and heading over a raster, in NumPy or in torch."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import scipy.fft

from xview_localizer.geometry.arrays import library


def correlate_turning(
    raster_at: Callable[[int], Any],
    templates_at: Callable[[list[int]], Any],
    steps: Iterable[int],
    steps_per_quarter: int,
    batch: int = 1,
) -> Iterator[tuple[list[int], Any]]:
    """Yield up to `batch` yaw steps at a time, with scores for each shift that keeps them inside.

    Arrays are square, (channels, rows north, columns east), and channels are summed. Turning a
    template a quarter forwards equals turning the raster a quarter back, so four headings share
    one template's transform. `templates_at(steps)` stacks them, and is asked only for steps within
    the first quarter. `raster_at(quarters)` gives the raster's values, unturned, for a template
    that many quarters on: it differs between quarters only if channels hold directions.
    """

    @cache
    def raster_spectrum(quarters: int) -> tuple[Any, int, int]:
        raster = raster_at(quarters)
        size = scipy.fft.next_fast_len(raster.shape[-1], real=True)
        turned = library(raster).rot90(raster, quarters, (1, 2))
        return _spectrum(turned, size), size, raster.shape[-1]

    for firsts, turns in _batches(steps, steps_per_quarter, batch):
        templates, (_, size, width) = templates_at(firsts), raster_spectrum(turns[0])
        fft, xp, inside = _fft(templates), library(templates), slice(templates.shape[-1] - 1, width)
        spectra = _spectrum(xp.flip(templates, (2, 3)), size)  # flipped, to correlate by convolving
        for quarters in turns:
            product = _summed_products(spectra, raster_spectrum(quarters)[0])
            scores = fft.irfft(fft.ifft(product)[..., inside].swapaxes(1, 2), size)[..., inside]
            turned = [first + quarters * steps_per_quarter for first in firsts]
            yield turned, xp.rot90(scores, -quarters, (1, 2))


def _spectrum(planes: Any, size: int) -> Any:
    """Transposed. Going axis by axis skips the padding's rows, and reads memory in order."""
    return _fft(planes).fft(_fft(planes).rfft(planes, size).swapaxes(-1, -2), size)


def _summed_products(spectra: Any, spectrum: Any) -> Any:
    """Channel by channel, which stays in the cache."""
    pairs = zip(spectra.swapaxes(0, 1), spectrum, strict=True)
    total = operator.mul(*next(pairs))
    for pair in pairs:
        if isinstance(total, np.ndarray):
            total += operator.mul(*pair)
        else:
            total.addcmul_(*pair)
    return total


def _batches(
    steps: Iterable[int], steps_per_quarter: int, size: int
) -> Iterator[tuple[list[int], tuple[int, ...]]]:
    """Steps of the first quarter, with the quarter turns at which all of them are wanted."""
    turns, alike = defaultdict(list), defaultdict(list)
    for step in sorted(steps):
        turns[step % steps_per_quarter].append(step // steps_per_quarter)
    for first in sorted(turns):
        alike[tuple(turns[first])].append(first)
    for quarters, firsts in alike.items():
        for start in range(0, len(firsts), size):
            yield firsts[start : start + size], quarters


def _fft(array: Any) -> Any:
    """NumPy's own is slower than SciPy's, and before version 2 knows only double precision."""
    return scipy.fft if isinstance(array, np.ndarray) else library(array).fft
