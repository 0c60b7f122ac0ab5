"""From an aligned pose to a match: how clearly it beats its neighbours, and how sure it is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xview_localizer.geometry.pose import Array, Pose2, carried
from xview_localizer.geometry.rotation import planar_transform
from xview_localizer.match import Correspondences, Match, Mode
from xview_localizer.matchers.pidloc.alignment import Alignment, neighbours, stepped
from xview_localizer.runtime.device import constant

MIN_POINTS, _INDEPENDENT_POINTS = 10, 20
_LEAST_ERROR = np.diag([0.7, 0.7, 0.01]) ** 2
_ASIDE = 4.0, 4.0, 0.1  # poses this far from a true one should cost clearly more
_MIN_CONTRAST, _NATS_PER_CONTRAST, _MAX_EVIDENCE = 0.15, 20.0, 5.0


class Fit(NamedTuple):
    """The little of an alignment that has to leave the device."""

    pose: Tensor
    cost: Tensor
    costs_aside: Tensor
    hessian: Tensor
    weight: Tensor  # of each point
    alike: Tensor  # whether each looks clearly more alike here than aside

    @classmethod
    def of(cls, finest: Alignment, pose: Tensor) -> "Fit":
        poses = torch.cat([pose[None], stepped(pose, neighbours(pose) * constant(_ASIDE, pose))])
        (residual, weight), costs = finest.residuals(poses), finest.cost(poses)
        errors, hessian = residual.square().sum(2), finest.normal_equations(pose)[0]
        alike = errors[0] < 0.5 * errors[1:].mean(0)
        return cls(pose, costs[0], costs[1:], hessian, weight[0], alike)


def judged(
    match: Match, fit: Fit, base_from_camera: Pose2, points_m: Array, pixels: Array
) -> Match:
    """`match` has the scene, in whose aerial tile the fit's pose is."""
    tile = match.scene.aerial if match.scene else None
    assert tile
    used = np.flatnonzero(fit.weight > 0)
    if len(used) < MIN_POINTS:
        return replace(match, declined="too few points fall on the aerial image")
    if not (fit.cost.isfinite() and fit.hessian.isfinite().all()):
        return replace(match, declined="the network gave no finite score")
    typical = float(fit.costs_aside.nan_to_num(0).median())
    contrast = max(1 - float(fit.cost) / typical, 0.0) if typical > 0 else 0.0

    # Neighbouring points share their errors, so the normal equations count only as a few would.
    information = fit.hessian.double().numpy() * _INDEPENDENT_POINTS / float(fit.weight.sum())
    camera = tile.map_from_tile @ Pose2.of(fit.pose.numpy())
    turn, camera_from_base = planar_transform(camera)[:3, :3], base_from_camera.inverse()
    covariance = turn @ np.linalg.inv(information + np.diag([0.04, 0.04, 10])) @ turn.T
    covariance = carried(covariance + _LEAST_ERROR, camera, camera_from_base)
    evidence = min(_NATS_PER_CONTRAST * (contrast - _MIN_CONTRAST), _MAX_EVIDENCE)
    ends_m = base_from_camera.apply(points_m[used]), camera.apply(points_m[used])
    return replace(
        match,
        modes=(Mode(camera @ camera_from_base, covariance, evidence),),
        explained=contrast,
        declined="" if evidence > 0 else "poses nearby fit nearly as well",
        correspondences=Correspondences(*ends_m, fit.alike.numpy()[used], pixels[used]),
    )
