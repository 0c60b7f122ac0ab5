"""Two ways to improve a pose at one level."""

import math

import torch
from torch import Tensor

from xview_localizer.matchers.pidloc.alignment import Alignment, stepped
from xview_localizer.runtime.device import Run

_LM_ITERATIONS, _SETTLED_M, _SETTLED_RAD = 20, 0.005, math.radians(0.05)


def estimate(
    alignment: Alignment, pose: Tensor, estimator: Run, branches: str, iterations: int
) -> Tensor:
    """PIDLoc's learned updates."""
    for _ in range(iterations):
        (update,) = estimator(*estimator_inputs(alignment, pose, branches))
        pose = stepped(pose, update[0] * alignment.unit)
    return pose


def estimator_inputs(alignment: Alignment, pose: Tensor, branches: str) -> tuple[Tensor, ...]:
    present = (alignment.ground_confidence > 0).float()
    inputs = *alignment.branches(pose, branches), alignment.points_m, present
    return tuple(each[None] for each in inputs)


def levenberg_marquardt(alignment: Alignment, pose: Tensor) -> Tensor:
    """SIBCL's solver, which needs no training, with adaptive rather than learned damping."""
    cost = alignment.cost(pose)
    damping, moving = torch.full_like(cost, 0.01), torch.ones_like(cost, dtype=torch.bool)
    for _ in range(_LM_ITERATIONS):
        hessian, gradient = alignment.normal_equations(pose)
        step = -_solved(hessian + torch.diag(damping * hessian.diagonal() + 1e-6), gradient)
        trial = stepped(pose, step)
        better = moving & ((trial_cost := alignment.cost(trial)) <= cost)
        pose, cost = torch.where(better, trial, pose), torch.where(better, trial_cost, cost)
        damping = torch.where(better, damping / 10, (10 * damping).clamp(min=0.1))
        moving = moving & ((step[:2].norm() >= _SETTLED_M) | (step[2].abs() >= _SETTLED_RAD))
        if not pose.is_cuda and not moving:  # a GPU is quicker to go on than to be asked
            break
    return pose


def _solved(matrix: Tensor, vector: Tensor) -> Tensor:
    """By Cramer's rule, as the library's solvers make a GPU wait for the CPU."""
    rows = matrix.double()
    cofactors = torch.linalg.cross(rows.roll(-1, 0), rows.roll(-2, 0))
    solution: Tensor = vector.double() @ cofactors / (rows[0] * cofactors[0]).sum()
    return solution.float()
