"""Two ways to improve a pose at one level."""

import math

import torch
from torch import Tensor

from xview_localizer.matchers.pidloc.alignment import Alignment, stepped
from xview_localizer.runtime.engine import Engine

_LM_ITERATIONS, _SETTLED_M, _SETTLED_RAD = 20, 0.005, math.radians(0.05)


def estimate(
    alignment: Alignment, pose: Tensor, estimator: Engine, branches: str, iterations: int
) -> Tensor:
    """PIDLoc's learned updates."""
    present = (alignment.ground_confidence > 0).float()
    for _ in range(iterations):
        inputs = *alignment.branches(pose, branches), alignment.points_m, present
        pose = stepped(pose, estimator(*(each[None] for each in inputs))[0][0] * alignment.unit)
    return pose


def levenberg_marquardt(alignment: Alignment, pose: Tensor) -> Tensor:
    """SIBCL's solver, which needs no training, with adaptive rather than learned damping."""
    damping, cost = 0.01, alignment.cost(pose)
    for _ in range(_LM_ITERATIONS):
        hessian, gradient = alignment.normal_equations(pose)
        step = -torch.linalg.solve(
            hessian + torch.diag(damping * hessian.diagonal() + 1e-6), gradient
        )
        trial = stepped(pose, step)
        if (trial_cost := alignment.cost(trial)) <= cost:
            pose, cost, damping = trial, trial_cost, damping / 10
        else:
            damping = max(10 * damping, 0.1)
        if step[:2].norm() < _SETTLED_M and step[2].abs() < _SETTLED_RAD:
            break
    return pose
