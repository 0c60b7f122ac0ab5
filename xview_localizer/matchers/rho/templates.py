"""Bird's-eye views, merged and turned to a heading, as templates to slide over the map.

A template is north up with the first camera in the middle. Headings are clockwise from north.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from xview_localizer.geometry.pose import Pose2
from xview_localizer.matchers.learned.sampling import sample
from xview_localizer.matchers.rho.network import WHOLE
from xview_localizer.matchers.rho.settings import Settings

Templates = Callable[[float], tuple[Tensor, int]]  # a heading's (C, n, n) template, and its divisor


class Bev(NamedTuple):
    """One camera's, each as (1, C, rows, columns)."""

    features: Tensor
    confidence: Tensor
    valid: Tensor
    pose: Pose2  # of its camera, from the first camera

    @property
    def weighted(self) -> Tensor:
        return self.features * self.confidence * self.valid


def metric_templates(bevs: Sequence[Bev], settings: Settings) -> Templates:
    """Each view where its camera is, averaged where they overlap. One view is OrienterNet."""
    half, scale = max(settings.bev_half_columns, settings.bev_rows), settings.pixels_per_metre
    layers = [torch.cat([bev.weighted, bev.valid], 1) for bev in bevs]

    def template(heading_rad: float) -> tuple[Tensor, int]:
        drawn = []
        for bev, layer in zip(bevs, layers, strict=True):
            from_first = _ahead_left(half, heading_rad) - scale * complex(*bev.pose[:2])
            offset = from_first * complex(math.cos(bev.pose.yaw_rad), -math.sin(bev.pose.yaw_rad))
            drawn.append(
                _read(
                    layer, settings.bev_half_columns - offset.imag, settings.bev_rows - offset.real
                )
            )
        views = torch.stack(drawn)
        total = views.sum(0)
        return total[:-1] / total[-1].clamp(min=1), int((views[:, -1] > WHOLE).any(0).sum())

    return template


def release_canvas(bevs: Sequence[Bev]) -> Bev:
    """Three views 120° apart, merged as RHO's release does it, mixed pixel conventions and all."""
    rows, columns = bevs[0].valid.shape[-2:]
    height, middle = 4 * rows, (columns - 1) / 2
    across = (torch.arange(columns) + 0.5) * (columns - 1) / columns - middle
    down = (torch.arange(height) + 0.5)[:, None] * (height - 1) / height - (2 * rows - 1)
    total = torch.zeros(())
    for bev, turn_rad in zip(bevs, (0, math.tau / 3, -math.tau / 3), strict=True):
        cos, sin = math.cos(turn_rad), math.sin(turn_rad)
        column = (middle + across * cos - down * sin) * columns / (columns - 1) - 0.5
        row = (2 * rows - 1 + across * sin + down * cos) * height / (height - 1) - 0.5 - rows
        drawn = _read(torch.cat(bev[:3], 1), column, row)
        total = total + torch.cat([drawn[:-1], torch.ones_like(drawn[-1:])]) * (drawn[-1] > 0.5)
    mean = (total / total[-1].clamp(min=1))[None]
    return Bev(mean[:, :-2], mean[:, -2:-1], mean[:, -1:], Pose2())


def release_templates(bevs: Sequence[Bev], settings: Settings) -> Templates:
    """The release reads its canvas at nearly twice the true scale, and divides by another count."""
    canvas, half = release_canvas(bevs), settings.bev_half_columns
    weighted, (height, width) = canvas.weighted, canvas.valid.shape[-2:]
    meant = 2 * settings.bev_rows + 1  # the side of the canvas that its grid was made for

    def template(heading_rad: float) -> tuple[Tensor, int]:
        offset = _ahead_left(meant, heading_rad)
        drawn = _read(
            weighted,
            half - offset.imag * width / meant,
            (height - 1) / 2 - offset.real * height / meant,
        )
        offset = _ahead_left(half, heading_rad)
        counted = _read(
            canvas.valid, half - offset.imag, 4 * (settings.bev_rows - offset.real + 0.5) - 0.5
        )
        return drawn, int((counted > WHOLE).sum())

    return template


def _ahead_left(half: int, heading_rad: float) -> Tensor:
    """Each pixel of a template, as ahead + i left of a camera with that heading, in pixels."""
    axis = torch.arange(-half, half + 1, dtype=torch.float32)
    return (-axis[:, None] - 1j * axis) * complex(math.cos(heading_rad), math.sin(heading_rad))


def _read(layer: Tensor, column: Tensor, row: Tensor) -> Tensor:
    return sample(layer, torch.stack([column, row], -1)[None])[0]
