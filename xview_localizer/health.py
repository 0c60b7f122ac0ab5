"""Which inputs work and why the others do not, as data for the shells to show."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from xview_localizer.errors import XviewError

# Seconds of silence that are a fault, and what the fault costs.
_EXPECTED = {
    "points": (3.0, "nothing can be matched to the map"),
    "image": (3.0, "nothing can be matched to the map"),
    "depth": (3.0, "nothing can be matched to the map"),
    "odom": (1.0, "the vehicle's motion is unknown"),
    "imu": (1.0, "scans are not levelled and turns come from the wheels"),
    "fix": (10.0, "only an initialpose can start or restart the search"),
}


class Health:
    def __init__(self, matched: Collection[str]) -> None:
        """`matched` are the matcher's sensors."""
        self._expected = *matched, "odom", "imu", "fix"
        self.errors: dict[str, XviewError] = {}  # by input, until its next good message
        self.used: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()
        self.last_fault: dict[str, str] = {}
        self.heard_ns: dict[str, int] = {}  # the stamp of each sensor's latest reading

    @contextmanager
    def watch(self, name: str) -> Iterator[None]:
        """Record the outcome of handling one message. A bad message stops nothing else."""
        try:
            yield
        except XviewError as error:
            # Its traceback would keep the message's data alive.
            self.errors[name] = type(error)(str(error))
            self.last_fault[name] = str(error)
            self.refused[name] += 1
        else:
            self.errors.pop(name, None)
            self.used[name] += 1

    def fault_among(self, names: Collection[str]) -> str:
        """The last that any of these inputs had; empty if they had none."""
        return next((self.last_fault[name] for name in names if name in self.last_fault), "")

    def problems(self, now_ns: int, expect_all: bool) -> dict[str, str]:
        """One line for each input at fault, which with `expect_all` includes the unheard."""
        found = {name: str(error) for name, error in self.errors.items()}
        for name in self._expected:
            patience_s, cost = _EXPECTED[name]
            if name not in self.heard_ns:
                if expect_all:
                    found.setdefault(name, f"no message has come, so {cost}; check its topic")
            elif (silent_s := (now_ns - self.heard_ns[name]) / 1e9) > patience_s:
                found.setdefault(name, f"silent for {silent_s:.0f} s, so {cost}; check its driver")
        return found
