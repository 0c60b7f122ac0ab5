"""All that the tracker holds at one moment. Each step returns a new belief."""

from dataclasses import dataclass, field, replace

from xview_localizer.config import Config
from xview_localizer.geometry.pose import Pose2
from xview_localizer.match import Match
from xview_localizer.tracking import integrity
from xview_localizer.tracking.hypotheses import Hypothesis, Novelty, after_match
from xview_localizer.tracking.odometer import Motion
from xview_localizer.tracking.unaided import Unaided

_LEG_M = 10.0


@dataclass(frozen=True)
class Progress:
    """Distance that brings new views. Jitter at a standstill and shunting to and fro add none."""

    leg: Pose2 = field(default_factory=Pose2)  # where the vehicle is, from where this leg began
    farthest_m: float = 0.0
    earlier_m: float = 0.0

    @property
    def total_m(self) -> float:
        return self.earlier_m + self.farthest_m

    def moved(self, step: Pose2) -> "Progress":
        leg = self.leg @ step
        farthest_m = max(self.farthest_m, leg.distance_m(Pose2()))
        if farthest_m > _LEG_M:
            return Progress(earlier_m=self.earlier_m + farthest_m)
        return Progress(leg, farthest_m, self.earlier_m)


@dataclass(frozen=True, eq=False)
class Belief:
    stamp_ns: int
    unaided: Unaided
    hypotheses: tuple[Hypothesis, ...] = ()  # best first
    progress: Progress = Progress()
    matched: tuple[int, float] | None = None  # stamp and progress at the last match
    searched: tuple[int, float] | None = None  # and at the last wide search

    def moved(self, stamp_ns: int, motion: Motion, config: Config) -> "Belief":
        gnss_time_s = config.gnss.bias_time_s
        return replace(
            self,
            stamp_ns=stamp_ns,
            unaided=self.unaided.moved(motion, gnss_time_s),
            hypotheses=tuple(h.moved(motion, gnss_time_s) for h in self.hypotheses),
            progress=self.progress.moved(motion.step),
        )

    def since(self, mark: tuple[int, float] | None) -> tuple[float, float]:
        """Seconds, and metres of progress, since `matched` or `searched`."""
        if mark is None:
            return float("inf"), float("inf")
        return (self.stamp_ns - mark[0]) / 1e9, self.progress.total_m - mark[1]

    def with_match(self, match: Match, config: Config) -> "Belief":
        novelty = Novelty(*self.since(self.matched), self.since(self.searched)[1])
        hypotheses = after_match(self.hypotheses, match, self.unaided, novelty)
        now = self.stamp_ns, self.progress.total_m
        return replace(
            self,
            hypotheses=integrity.reviewed(hypotheses, config.tracking.min_distance_m),
            matched=now,
            searched=now if match.region.radius_m > 0 else self.searched,
        )
