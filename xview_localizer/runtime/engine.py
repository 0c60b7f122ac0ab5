"""The one way that a matcher calls a network, whichever back end runs it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from xview_localizer.config import Config
from xview_localizer.errors import ModelError, XviewError
from xview_localizer.runtime.backends import Backend, choose_backends
from xview_localizer.runtime.check import Verdict, examine
from xview_localizer.runtime.device import Run, fetch
from xview_localizer.runtime.helper import Helper, brief
from xview_localizer.runtime.pytorch import TorchCpu
from xview_localizer.runtime.store import Graph, digest


class Ready(NamedTuple):
    """A graph that may be used."""

    run: Run
    backend: str
    precision: str
    verdict: Verdict | None  # none for the reference itself
    passed_over: tuple[str, ...]  # why faster ways to run it are not used

    @property
    def way(self) -> str:
        return f"{self.backend} in {self.precision}"

    @property
    def trusted(self) -> bool:
        """Reduced precision must also have agreed on a real input."""
        return self.precision == "fp32" or bool(self.verdict and self.verdict.real)


class Runtime:
    """One matcher's back end and engines. Only one thread at a time may run them."""

    def __init__(self, config: Config) -> None:
        self.backends, self.reason = choose_backends(config.backend)
        self.device, self.reduced = self.backends[0].device, config.precision == "auto"
        self.helper = Helper()
        self.say: Callable[[str], None] = lambda _: None  # told of each slow step, and "" after
        self.ready: dict[str, Ready] = {}  # by each graph's name and size

    def __str__(self) -> str:
        return f"{self.backends[0].name} ({self.backends[0].target}), as {self.reason}"

    def report(self) -> dict[str, Any]:
        networks = {
            label: {
                "backend": ready.backend,
                "precision": ready.precision,
                "agreement": ready.verdict and round(ready.verdict.agreement, 6),
                "passed_over": list(ready.passed_over),
            }
            for label, ready in self.ready.copy().items()
        }
        first = self.backends[0]
        about = {"name": first.name, "target": first.target, "reason": self.reason}
        return about | {"networks": networks}

    def ways(self) -> dict[str, str]:
        return {label: ready.way for label, ready in self.ready.copy().items()}

    def fallbacks(self) -> list[str]:
        """A line for each graph that the chosen back end could not run."""
        return [
            f"{label} runs on {ready.backend} instead, as {ready.passed_over[-1]}"
            for label, ready in self.ready.copy().items()
            if ready.backend != self.backends[0].name
        ]


class Engine:
    """Tensors in and a tuple of new ones out, all on the runtime's device.

    Each size of input is a graph of its own, which is made ready and checked on its first use.
    """

    def __init__(
        self, runtime: Runtime, name: str, network: nn.Module, identity: str, exact: bool = False
    ) -> None:
        """`identity` tells the weights and settings from any others. `exact` keeps it to fp32."""
        self.runtime, self._name, self._network = runtime, name, network
        self._identity, self._reduced = identity, runtime.reduced and not exact
        self._refused: dict[str, str] = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        ready = self.runtime.ready.get(self.label(inputs))
        if not (ready and ready.trusted):
            ready = self.prepare(inputs, real=True)
        return ready.run(*inputs)

    def label(self, inputs: Sequence[Tensor]) -> str:
        size = inputs[0].shape
        return f"{self._name}_{size[3]}x{size[2]}" if len(size) == 4 else self._name

    def graph(self, inputs: Sequence[Tensor]) -> Graph:
        runtime, on_cpu = self.runtime, [each.contiguous() for each in fetch(tuple(inputs))]
        about = self.label(inputs), self._network, self._identity
        return Graph(*about, on_cpu, runtime.helper, runtime.say)

    def prepare(self, inputs: Sequence[Tensor], real: bool = False, recheck: bool = False) -> Ready:
        """Take the fastest way to run this graph that agrees with the reference on `inputs`."""
        runtime, graph = self.runtime, self.graph(inputs)
        if graph.name not in self._refused:
            try:
                runtime.ready.pop(graph.name, None)  # which frees its memory for the next
                ready = runtime.ready[graph.name] = self._fastest(graph, real, recheck)
                if ready.passed_over:
                    runtime.say(f"using {ready.way} for {graph.name}, as {ready.passed_over[-1]}")
                return ready
            except ModelError as error:
                self._refused[graph.name] = str(error)  # so that no later frame builds it again
            finally:
                runtime.say("")
        raise ModelError(self._refused[graph.name])

    def _fastest(self, graph: Graph, real: bool, recheck: bool) -> Ready:
        expected, faults = cache(lambda: TorchCpu().load(graph, "fp32")[0](*graph.inputs)), []
        for backend in self.runtime.backends:
            for precision in backend.precisions if self._reduced else ("fp32",):
                self.runtime.helper.raise_if_interrupted()
                way = f"{backend.name} in {precision}"
                try:
                    run, verdict = _tried(backend, graph, precision, expected, real, recheck)
                except (XviewError, RuntimeError) as error:  # the latter from a GPU or OpenVINO
                    faults.append(f"{way} failed ({brief(error)})")
                    continue
                if not verdict or verdict.passes(precision):
                    return Ready(run, backend.name, precision, verdict, tuple(faults))
                faults.append(f"{way} disagrees with the reference ({verdict.agreement:.4f})")
                del run
        raise ModelError(f"{graph.name} is refused, as {faults[-1]}; choose another backend")


def _tried(
    backend: Backend,
    graph: Graph,
    precision: str,
    expected: Callable[[], Sequence[Tensor]],
    real: bool,
    recheck: bool,
) -> tuple[Run, Verdict | None]:
    """A verdict is kept with its engine, so that the reference is not run at every start."""
    run, built = backend.load(graph, precision)
    if backend.name == TorchCpu.name and not recheck:
        return run, None
    name, key = f"{precision}-{digest(backend.target)}.check", [built, precision, backend.target]
    if not recheck and (noted := graph.recall(name, key)):
        verdict = Verdict(**noted)
        if verdict.passes(precision) if precision == "fp32" else verdict.real or not real:
            return run, verdict
    graph.say(f"checking {graph.name} in {precision}")
    with torch.no_grad():
        verdict = examine(run, [each.to(backend.device) for each in graph.inputs], expected(), real)
    graph.note(name, key, verdict._asdict())
    return run, verdict
