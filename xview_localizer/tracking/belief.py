"""All that the tracker holds at one moment. Each step returns a new belief."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from xview_localizer.config import Config
from xview_localizer.geometry.pose import Pose2
from xview_localizer.match import Match
from xview_localizer.tracking import consensus, integrity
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
class Opinion:
    """What one method's matches have shown."""

    hypotheses: tuple[Hypothesis, ...] = ()  # best first
    matched: tuple[int, float] | None = None  # stamp and progress at the last match
    searched: tuple[int, float] | None = None  # and at the last wide search

    def moved(self, motion: Motion, gnss_time_s: float) -> "Opinion":
        hypotheses = tuple(h.moved(motion, gnss_time_s) for h in self.hypotheses)
        return replace(self, hypotheses=hypotheses)


@dataclass(frozen=True, eq=False)
class Belief:
    stamp_ns: int
    unaided: Unaided
    opinions: Mapping[str, Opinion] = field(default_factory=dict)  # by method
    progress: Progress = Progress()
    last_holders: tuple[str, ...] = ()  # the methods that last held the pose, unless since disputed

    def moved(self, stamp_ns: int, motion: Motion, config: Config) -> "Belief":
        gnss_time_s = config.gnss.bias_time_s
        return replace(
            self,
            stamp_ns=stamp_ns,
            unaided=self.unaided.moved(motion, gnss_time_s),
            opinions={name: o.moved(motion, gnss_time_s) for name, o in self.opinions.items()},
            progress=self.progress.moved(motion.step),
        )

    def opinion(self, method: str) -> Opinion:
        return self.opinions.get(method, Opinion())

    def since(self, mark: tuple[int, float] | None) -> tuple[float, float]:
        """Seconds, and metres of progress, since `matched` or `searched`."""
        if mark is None:
            return float("inf"), float("inf")
        return (self.stamp_ns - mark[0]) / 1e9, self.progress.total_m - mark[1]

    @property
    def places(self) -> consensus.Places:
        return {name: opinion.hypotheses for name, opinion in self.opinions.items()}

    def verdict(self, config: Config) -> consensus.Verdict:
        return consensus.verdict(self.places, self.last_holders, config.tracking.min_distance_m)

    def with_match(self, match: Match, config: Config) -> "Belief":
        own, now = self.opinion(match.method), (self.stamp_ns, self.progress.total_m)
        novelty = Novelty(*self.since(own.matched), self.since(own.searched)[1])
        hypotheses = after_match(own.hypotheses, match, self.unaided, novelty)
        hypotheses = integrity.reviewed(hypotheses, config.tracking.min_distance_m)
        opinions = {
            name: replace(other, hypotheses=consensus.surviving(other.hypotheses, hypotheses))
            for name, other in self.opinions.items()
        }
        searched = now if match.region.radius_m > 0 else own.searched
        belief = replace(
            self, opinions=opinions | {match.method: Opinion(hypotheses, now, searched)}
        )
        holders, _, disputed = belief.verdict(config)
        return replace(belief, last_holders=holders) if holders or disputed else belief
