"""The "none of these" hypothesis: GNSS and odometry alone. No match ever touches it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from xview_localizer.config import Gnss
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Array, Pose2, difference, squared_sigmas
from xview_localizer.sensors.readings import Fix
from xview_localizer.tracking import kalman
from xview_localizer.tracking.kalman import Gaussian
from xview_localizer.tracking.odometer import Motion

_HEADINGS = 12
_OPTIMISM = 2.0  # receivers report their noise, and know nothing of reflections
_FAST_SHARE = 0.6  # the error that changes within seconds, against the slow one
_FAST_TIME_S = 3.0
_DEGREES_OF_FREEDOM = 4.0  # of Student's t, for GNSS errors have heavy tails
_OUTLIER_SQ, _GIVE_IN_NS = 25.0, 8 * 10**9
_MAX_PENALTY = 8.0
_SLACK = np.diag([3.0, 3.0, 0.1]) ** 2  # even perfect GNSS disagrees with a map


@dataclass(frozen=True, eq=False)
class Position:
    """A fix in `map`."""

    stamp_ns: int
    antenna_in_map_m: Array
    antenna_in_base_m: Array
    sigma_m: float  # of the slow error, per axis

    @classmethod
    def of(cls, fix: Fix, frame: LocalFrame, antenna_in_base_m: Array, gnss: Gnss) -> "Position":
        sigma_m = _OPTIMISM * fix.sigma_m if fix.sigma_m else gnss.unknown_sigma_m
        sigma_m = min(max(sigma_m, 0.01), 1e4)
        return cls(fix.stamp_ns, frame.to_xy(fix.lat, fix.lon), antenna_in_base_m, sigma_m)


@dataclass(frozen=True, eq=False)
class Unaided:
    """One filter per starting heading, as a single one cannot hold "any direction"."""

    bank: Gaussian
    log_weight: Array
    fix_ns: int  # when the last fix came
    agreed_ns: int  # and the last one that was no outlier

    @classmethod
    def from_position(cls, fix: Position) -> "Unaided":
        spacing_rad = math.tau / _HEADINGS
        vague = np.diag([1e3 * fix.sigma_m, 1e3 * fix.sigma_m, 0.6 * spacing_rad]) ** 2
        x_m, y_m = fix.antenna_in_map_m
        members = [Gaussian.at(Pose2(x_m, y_m, k * spacing_rad), vague) for k in range(_HEADINGS)]
        bank = Gaussian(*map(np.stack, zip(*members, strict=True)))
        started = cls(bank, np.zeros(_HEADINGS), fix.stamp_ns - 10**12, fix.stamp_ns)
        return started.corrected(fix)

    @classmethod
    def from_pose(cls, stamp_ns: int, pose: Pose2, covariance: Array) -> "Unaided":
        mean, spread = Gaussian.at(pose, covariance + _SLACK)
        return cls(Gaussian(mean[None], spread[None]), np.zeros(1), stamp_ns, stamp_ns)

    def moved(self, motion: Motion, gnss_time_s: float) -> "Unaided":
        return replace(self, bank=self.bank.moved(motion, gnss_time_s))

    def corrected(self, fix: Position) -> "Unaided":
        mean, covariance = self.bank
        arm_m = complex(*fix.antenna_in_base_m) * np.exp(1j * mean[:, kalman.YAW])
        jacobian = np.zeros((len(mean), 2, kalman.SIZE))
        jacobian[:, :, :2], jacobian[:, :, kalman.GNSS] = np.eye(2), fix.sigma_m * np.eye(2)
        jacobian[:, :, kalman.YAW] = np.column_stack([-arm_m.imag, arm_m.real])
        antenna_m = mean[:, :2] + np.column_stack([arm_m.real, arm_m.imag])
        innovation = fix.antenna_in_map_m - antenna_m - fix.sigma_m * mean[:, kalman.GNSS]

        predicted = jacobian @ covariance @ jacobian.swapaxes(1, 2)
        noise = (_FAST_SHARE * fix.sigma_m) ** 2 * np.eye(2)
        surprise = squared_sigmas(innovation, predicted + noise)
        agrees = softmax(self.log_weight) @ (surprise < _OUTLIER_SQ) > 0.1
        # The clock runs only while fixes come, so one outlier after a tunnel changes nothing.
        gap_ns = max(fix.stamp_ns - self.fix_ns - 2 * 10**9, 0)
        agreed_ns = fix.stamp_ns if agrees else self.agreed_ns + gap_ns
        if fix.stamp_ns - agreed_ns > _GIVE_IN_NS:
            return Unaided.from_position(fix)

        # Fixes in quick succession repeat one error, so each counts for its share of the time.
        share = min(max((fix.stamp_ns - self.fix_ns) / 1e9 / _FAST_TIME_S, 1e-3), 1.0)
        doubt = np.maximum((_DEGREES_OF_FREEDOM + surprise) / (_DEGREES_OF_FREEDOM + 2), 1)
        bank = self.bank.updated(innovation, jacobian, noise * doubt[:, None, None] / share)
        spread = np.log(np.linalg.det(predicted + noise / share)) / 2
        fit = _log_student(squared_sigmas(innovation, predicted + noise / share), 2) - spread
        log_weight = self.log_weight + fit
        return Unaided(
            bank, np.maximum(log_weight - log_weight.max(), -20), fix.stamp_ns, agreed_ns
        )

    def collapsed(self) -> Gaussian:
        """The whole bank as one estimate, as wide as its members disagree."""
        weight, (means, covariances) = softmax(self.log_weight), self.bank
        mean = weight @ means
        mean[kalman.YAW] = np.angle(weight @ np.exp(1j * means[:, kalman.YAW]))
        apart = difference(means, mean)
        return Gaussian(mean, np.tensordot(weight, covariances, 1) + (apart.T * weight) @ apart)

    def plausibility(self, poses: Array) -> Array:
        """Log prior of (N, 3) poses: zero at best, and bounded so that GNSS has no veto."""
        apart = difference(poses[:, None], self.bank.mean[:, kalman.POSE])
        surprise = squared_sigmas(apart, self.bank.pose_covariance + _SLACK)
        best = (self.log_weight + _log_student(surprise, 3)).max(1)
        return np.asarray(np.maximum(best, -_MAX_PENALTY))


def _log_student(surprise: Array, dimensions: int) -> Array:
    return -(_DEGREES_OF_FREEDOM + dimensions) / 2 * np.log1p(surprise / _DEGREES_OF_FREEDOM)
