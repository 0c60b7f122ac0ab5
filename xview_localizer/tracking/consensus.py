"""One answer from several methods, each of which earns its trust alone.

Their evidence is never added up, as they may all be misled by one wrong map or one repeating
street. Nor does a method's failure to see a place count against another that does see it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xview_localizer.geometry.pose import Array, difference, squared_sigmas
from xview_localizer.tracking import integrity, kalman
from xview_localizer.tracking.hypotheses import Hypothesis
from xview_localizer.tracking.kalman import Gaussian

Places = Mapping[str, Sequence[Hypothesis]]  # by method, best first
# Two maps may be this far apart, and whichever is right the error stays under 5 m.
_SAME_M, _SAME_RAD = 4.0, 0.1
_STALE_S = 1.0
_LEAST_MISFIT = 0.5  # smooth errors may be large all the same
_PREFERENCE = 3  # the power of a variance by which a method is weighted


class Verdict(NamedTuple):
    holders: tuple[str, ...]  # the methods that vouch for the pose
    reason: str  # why there are none
    disputed: bool = False


def verdict(places: Places, last_holders: Collection[str], min_distance_m: float) -> Verdict:
    reasons = {name: integrity.objection(own, min_distance_m) for name, own in places.items()}
    holders = tuple(name for name, reason in reasons.items() if not reason)
    if not holders:
        distinct = set(reasons.values()) or {integrity.objection((), min_distance_m)}
        each = "; ".join(f"for {name}, {reason}" for name, reason in reasons.items())
        return Verdict((), distinct.pop() if len(distinct) == 1 else each)
    # A rival that is halfway to trust delays a first lock, but only a trusted one ends it.
    first_lock = not any(name in last_holders for name in holders)
    best = places[holders[0]][0]
    for name, own in places.items():
        contends = name in holders or (first_lock and integrity.promising(own, min_distance_m))
        if contends and not _same_place(own[0], best):
            apart_m = own[0].pose.distance_m(best.pose)
            reason = f"{holders[0]} and {name} find different poses, {apart_m:.0f} m apart"
            return Verdict((), reason, disputed=True)
    return Verdict(holders, "")


def blended(places: Places, holders: Sequence[str], min_distance_m: float) -> Gaussian:
    """Leans hard to whichever is sharper in each direction, and claims no more than one holder.

    Weights of one over the variance would suit independent errors, but let a biased method drag.
    """
    base = min((places[name][0] for name in holders), key=lambda best: best.sigma_m)
    bests = [
        own[0]
        for name, own in places.items()
        if name in holders
        or (integrity.promising(own, min_distance_m) and _same_place(own[0], base))
    ]
    if len(bests) == 1:
        return base.state
    spreads = np.array([h.state.pose_covariance * max(h.misfit, _LEAST_MISFIT) for h in bests])
    apart, shift = difference([h.pose for h in bests], base.pose), np.zeros(kalman.SIZE)
    for part in (slice(kalman.X, kalman.YAW), slice(kalman.YAW, kalman.YAW + 1)):
        shift[part] = _weighted_mean(apart[:, part], spreads[:, part, part])
    mean, covariance = base.state
    return Gaussian(mean + shift, covariance + np.outer(shift, shift))


def _weighted_mean(values: Array, covariances: Array) -> Array:
    variances = np.trace(covariances, axis1=1, axis2=2)
    best = variances.argmin()
    # The more that they disagree, the likelier that one is biased, and the less the vaguer counts.
    surprises = squared_sigmas(values - values[best], covariances + covariances[best])
    discounts = (variances[best] / variances) ** surprises
    weights = np.linalg.matrix_power(covariances, -_PREFERENCE) * discounts[:, None, None]
    return np.asarray(np.linalg.solve(weights.sum(0), np.einsum("nij,nj->i", weights, values)))


def surviving(own: Sequence[Hypothesis], others: Sequence[Hypothesis]) -> tuple[Hypothesis, ...]:
    """A method that has stopped looking cannot hold a place that another has seen to be lost."""
    lost = [other for other in others if other.tracked and integrity.refuted(other)]
    return tuple(
        h for h in own if h.unchecked_s <= _STALE_S or not any(_same_place(h, x) for x in lost)
    )


def _same_place(one: Hypothesis, other: Hypothesis) -> bool:
    return one.pose.near(other.pose, _SAME_M, _SAME_RAD)
