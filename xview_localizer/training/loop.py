"""The training loop. It reads prepared samples, and imports no map or bag library."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor

from xview_localizer.errors import ModelError
from xview_localizer.matchers.learned.lesson import Lesson
from xview_localizer.training import batches, holdout, results
from xview_localizer.training.batches import Batch
from xview_localizer.training.calibrate import calibrated, verdict
from xview_localizer.training.plan import Plan
from xview_localizer.training.results import Checkpoint, Row
from xview_localizer.training.store import Sample

_SAVE_EVERY_S, _LOGGED_ROWS, _VALIDATED = 30.0, 100, 128
_WARM_UP_SHARE, _MAX_GRADIENT, _MOST_SKIPPED = 0.03, 1.0, 20


def train(
    plan: Plan,
    lesson: Lesson,
    samples: Sequence[Sample],
    labels: Sequence[str],
    out: Path,
    progress: Callable[[int, int], None],
    say: Callable[[str], None],
) -> bool:
    """Go on from `out`'s checkpoint, if it has one. True in the process that writes."""
    accelerator = _accelerator(plan.recipe.mixed_precision)
    run, writes = _Run(plan, lesson, samples, out, accelerator), accelerator.is_main_process
    with ExitStack() as stack:
        torch.set_flush_denormal(True)  # on which a CPU is many times slower
        stack.callback(torch.set_flush_denormal, False)
        if writes:
            stack.enter_context(run.checkpoint.claimed())
        for step in run.steps(say if writes else lambda _: None):
            progress(step, plan.recipe.steps)
        if writes:
            with accelerator.autocast():
                wanted = plan.recipe.calibrate
                calibration = calibrated(lesson, run.reader, run.held, samples) if wanted else None
            say(verdict(calibration, plan.settings.calibration))
            results.write_model(out, plan, lesson, labels, calibration)
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return bool(writes)


class _Run:
    def __init__(
        self,
        plan: Plan,
        lesson: Lesson,
        samples: Sequence[Sample],
        out: Path,
        accelerator: Accelerator,
    ) -> None:
        self.recipe, self.lesson, self.out, self.accelerator = plan.recipe, lesson, out, accelerator
        lesson.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.learning = [each for each in lesson.parameters() if each.requires_grad]
        adam = torch.optim.AdamW(self.learning, weight_decay=plan.recipe.weight_decay, fused=True)
        self.model, self.optimizer = accelerator.prepare(lesson, adam)
        parts = {"lesson": lesson, "optimizer": self.optimizer, "scaler": accelerator.scaler}
        self.checkpoint = Checkpoint(out, plan, samples, accelerator.num_processes, parts)
        self.taught, self.held = holdout.split(samples)
        self.reader, self._skipped = batches.Reader(lesson, accelerator.device), 0

    def steps(self, say: Callable[[str], None]) -> Iterator[int]:
        recipe, accelerator, saved_s = self.recipe, self.accelerator, time.monotonic()
        done, history, pending = self.checkpoint.resume()
        say(
            results.outline(
                self.taught, self.held, done, accelerator.device, accelerator.mixed_precision
            )
        )
        processes, rank = accelerator.num_processes, accelerator.process_index
        order = batches.shuffled(self.taught, recipe.batch * processes, recipe.seed)
        feed = self.reader.read(
            [each[rank::processes] for each in islice(order, done, recipe.steps)]
        )
        for step in range(done + 1, recipe.steps + 1):
            losses = self._learn(step, feed)
            yield step
            if not accelerator.is_main_process:
                continue
            pending.append(losses)
            validating = _is_due(step, recipe.steps, recipe.validations)
            if validating or _is_due(step, recipe.steps, _LOGGED_ROWS):
                history.append({"step": step} | _means(pending))
                pending = []
            if validating:
                with accelerator.autocast():
                    held = self.reader.read(batches.in_order(self.held, recipe.batch, _VALIDATED))
                    history[-1] |= _validated(self.lesson, held)
                results.write_curves(self.out, history)
                say(results.line(history[-1]))
            if validating or time.monotonic() - saved_s > _SAVE_EVERY_S:
                self.checkpoint.save(step, history, pending)
                saved_s = time.monotonic()

    def _learn(self, step: int, feed: Iterator[Batch]) -> Row:
        recipe, accelerator = self.recipe, self.accelerator
        _set_training(self.lesson)
        with accelerator.autocast():  # for any features that are not cached yet
            batch = next(feed)
        rng = np.random.default_rng([recipe.seed, step, accelerator.process_index])
        losses = self.model(*batch, rng).losses
        losses = {"loss": _total(losses, self.lesson), **losses}
        self.optimizer.zero_grad()
        accelerator.backward(losses["loss"])
        sound = accelerator.clip_grad_norm_(self.learning, _MAX_GRADIENT).isfinite()
        if sound or accelerator.scaler:  # which skips the step itself, and has to hear of it
            self.optimizer.param_groups[0]["lr"] = recipe.learning_rate * _rate(step, recipe.steps)
            self.optimizer.step()
        self._skipped = 0 if sound else self._skipped + 1
        if self._skipped > _MOST_SKIPPED:
            raise ModelError(f"training diverged by step {step}; lower the learning_rate")
        return {name: float(value.detach()) for name, value in losses.items()}


def _accelerator(mixed: bool) -> Accelerator:
    if on_gpu := torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:  # where it is emulated, it is slower than fp32
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # as RHO's fusion may be
    return Accelerator(
        cpu=not on_gpu, mixed_precision=precision if mixed else "no", kwargs_handlers=[unused]
    )


def _set_training(lesson: Lesson) -> None:
    """A frozen part keeps its batch norms' statistics too."""
    lesson.train()
    for module in lesson.modules():
        if isinstance(module, torch.nn.BatchNorm2d) and not module.weight.requires_grad:
            module.eval()


def _total(losses: dict[str, Tensor], lesson: Lesson) -> Tensor:
    terms = [lesson.recipe.losses.get(name, 1.0) * value for name, value in losses.items()]
    if not (terms and (total := torch.stack(terms).sum()).requires_grad):
        raise ModelError(
            "no loss reaches what is to learn; check `only` and `losses` in the recipe"
        )
    return total


def _rate(step: int, steps: int) -> float:
    """Up quickly, and then down a cosine."""
    return (
        min(step / (_WARM_UP_SHARE * steps), 1) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2
    )


def _is_due(step: int, steps: int, times: int) -> bool:
    return step * times // steps > (step - 1) * times // steps


def _means(rows: Iterable[Row]) -> Row:
    columns = defaultdict[str, list[float]](list)
    for row in rows:
        for name, value in row.items():
            columns[name] += [value] * math.isfinite(value)
    return {name: float(np.mean(values)) for name, values in columns.items() if values}


@torch.no_grad()
def _validated(lesson: Lesson, held: Iterable[Batch]) -> Row:
    lesson.eval()
    rows, errors_m = [], list[float]()
    for number, batch in enumerate(held):
        losses, errors = lesson(*batch, np.random.default_rng(number))
        rows.append({f"held_out_{name}": float(value) for name, value in losses.items()})
        errors_m += errors
    return _means(rows) | ({"held_out_median_m": float(np.median(errors_m))} if rows else {})
