"""Training to a budget, with metrics, checkpoints and Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from anabranch.errors import InputError
from anabranch.evaluation.evaluator import Measures, Snapshot
from anabranch.graphs.scorer import BudgetSpent, Stopped
from anabranch.training import devices, stopping
from anabranch.training.folder import RunFolder, finite
from anabranch.training.measures import best_objects, measures
from anabranch.training.sampler import CHEAP_SAMPLES, Sampler
from anabranch.training.stopping import Line
from anabranch.training.team import Team
from anabranch.training.trainer import BLOCK, Trainer

CHECKPOINT_SECONDS = 10.0
# A call lasts about this long at most, so that Ctrl-C and the deadline are noticed.
CALL_SECONDS = 0.25
BEST_KEPT = 200


class Status(NamedTuple):
    """For a progress bar."""

    step: int
    done: float  # the share of the budget or, without one, of the steps that it is likely to need
    metrics: Line


@contextmanager
def _catching_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event; a second one interrupts at once."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def note(*_: Any) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, previous)


class Loop:
    def __init__(
        self,
        trainer: Trainer,
        folder: RunFolder | None,
        started: float,
        callback: Callable[[Line], None] | None = None,
        on_status: Callable[[Status], None] | None = None,
    ) -> None:
        """`started` is when the budget of seconds began, by `time.monotonic`."""
        self.trainer, self.config = trainer, trainer.config
        self.folder = folder if trainer.is_first else None
        self.evaluator, self.callback, self.on_status = trainer.evaluator, callback, on_status
        self.lines: list[Line] = folder.metrics(trainer.steps) if folder else []
        if self.folder:
            self.folder.set_metrics(self.lines)
        self._train_seconds = self.lines[-1]["train_seconds"] if self.lines else 0.0
        self._started = self._began = self._saved = started
        self._deadline = started + (self.config.seconds or math.inf)
        self._is_exact = trainer.scorer.is_cheap
        self._reserve = 0.0  # seconds, for the last evaluation

    def prepare(self, peers: int) -> None:
        """Learns how long an evaluation takes. Each of the peers needs one at the end."""
        if self.config.seconds:
            each = 4e-6 if self.trainer.model.compiled else 1e-4  # seconds to list a state
            self._is_exact &= self.trainer.log_size < math.log(
                self.config.seconds / 3 / each / peers
            )
            first = Snapshot(self.trainer.params)
            self._evaluate(first)
            start = time.monotonic()
            self._evaluate(first)
            self._reserve = 1.5 * peers * (time.monotonic() - start) + 1.2
        self._began = self._saved = time.monotonic()

    def _evaluate(self, snapshot: Snapshot) -> Measures:
        samples = (
            CHEAP_SAMPLES if self.trainer.scorer.is_free and self.trainer.model.compiled else 0
        )
        return self.evaluator.summary(snapshot, samples, self.config.seed, exact=self._is_exact)

    def reason_to_stop(self) -> str | None:
        config, step = self.config, self.trainer.steps
        if config.steps is not None and step >= config.steps:
            return "steps"
        if self.is_late() and step:
            return "seconds"
        if config.steps is None and config.seconds is None and self._has_converged():
            return "converged"
        return None

    def note(self, spent: float) -> None:
        """Logs, saves and shows what is due, after some steps that took these seconds."""
        trainer = self.trainer
        self._train_seconds += spent
        if stopping.is_scheduled(trainer.steps) and trainer.steps != self.config.steps:
            self._log(self.evaluator.exactly(trainer.snapshot()) if self._exact_is_due() else {})
        if time.monotonic() - self._saved > CHECKPOINT_SECONDS:
            self.checkpoint()
        if self.on_status:
            self.on_status(Status(trainer.steps, self._share_done(), self._latest()))

    def is_late(self) -> bool:
        return time.monotonic() >= self._deadline - self._reserve

    def _has_converged(self) -> bool:
        is_new = self.lines and self.lines[-1]["step"] == self.trainer.steps
        return bool(is_new) and stopping.has_converged(self.lines)

    def _share_done(self) -> float:
        config, shares, began = self.config, [], self._began
        if config.steps:
            shares.append(self.trainer.steps / config.steps)
        if config.seconds:
            window = max(self._deadline - self._reserve - began, 1e-6)
            shares.append((time.monotonic() - began) / window)
        if config.reward_calls:
            shares.append(self.trainer.scorer.calls / config.reward_calls)
        if not (config.steps or config.seconds):
            shares.append(self.trainer.steps / stopping.likely_end(self.lines))
        return max(shares)

    def _latest(self) -> Line:
        return {name: value for line in self.lines[-8:] for name, value in line.items()}

    def _exact_is_due(self) -> bool:
        if not self._is_exact or self.evaluator.listing is None:
            return False
        last = max((line["step"] for line in self.lines if "tv" in line), default=0)
        if self.config.evaluate_every:
            return self.trainer.steps - last >= self.config.evaluate_every
        length = self.trainer.recent.measures(256)["length"]
        trained = (self.trainer.steps - last) * self.config.batch_size * length
        return trained >= len(self.evaluator.listing.states)

    def _log(self, more: Measures) -> None:
        line = finite(measures(self.trainer) | more | {"train_seconds": self._train_seconds})
        self.lines.append(line)
        if self.folder:
            self.folder.log(line)
        if self.callback:
            self.callback({name: value for name, value in line.items() if value is not None})

    def checkpoint(self) -> None:
        if self.folder:
            if not self.lines or self.lines[-1]["step"] < self.trainer.steps:
                self._log({})
            self.folder.save(self.trainer.save())
        self._saved = time.monotonic()

    def finish(self, reason: str) -> Sampler:
        trainer = self.trainer
        if reason == "stopped":
            reason = "seconds"
            self._is_exact &= trainer.scorer.is_free or "target" in vars(self.evaluator)
        if self.folder:
            self.folder.save(trainer.save())
            self.folder.set_files(trainer.model.network.exports(trainer.params.weights))
        sampler = trainer.sampler()
        final = self._evaluate(sampler.snapshot)
        if self.lines and self.lines[-1]["step"] == trainer.steps:
            self.lines.pop()
            if self.folder:
                self.folder.set_metrics(self.lines)
        self._log(final)
        result: Line = {
            "run": self.folder and str(self.folder.path),
            "steps": trainer.steps,
            "tv": None,
        }
        result |= {name: value for name, value in self.lines[-1].items() if name != "step"}
        result |= {"stopped_by": reason, "seconds": time.monotonic() - self._started}
        if self.folder:
            self.folder.set_result(result | {"best": best_objects(trainer, BEST_KEPT)})
        sampler.result, sampler.history = result, self.lines
        return sampler


def run_loops(loops: Sequence[Loop]) -> list[Sampler]:
    """One run, or several seeds in step. Each stops for its own reason."""
    scorer, reasons = loops[0].trainer.scorer, dict[Loop, str]()
    with _catching_interrupt() as interrupted:
        scorer.should_stop = lambda: interrupted.is_set() or loops[0].is_late()
        try:
            _train(loops, reasons, interrupted)
        except BudgetSpent:
            reasons[loops[0]] = "reward_calls"
        except Stopped:
            reasons[loops[0]] = "stopped"
        except InputError:
            for loop in loops:
                with suppress(InputError):
                    loop.checkpoint()
            raise
        finally:
            scorer.should_stop = lambda: False
        if interrupted.is_set():
            for loop in loops:
                loop.checkpoint()
            raise KeyboardInterrupt
        return [loop.finish(reasons[loop]) for loop in loops]


def _train(loops: Sequence[Loop], reasons: dict[Loop, str], interrupted: threading.Event) -> None:
    config, team, most = loops[0].config, Team([loop.trainer for loop in loops]), 1
    team.warm_up()
    for loop in loops:
        loop.prepare(len(loops))
    while not interrupted.is_set():
        reasons |= {x: why for x in loops if x not in reasons and (why := x.reason_to_stop())}
        if not (going := [loop for loop in loops if loop not in reasons]):
            return
        start, step = time.monotonic(), going[0].trainer.steps
        target = min(stopping.next_line(step), config.steps or math.inf)
        team.advance([loop.trainer for loop in going], int(min(most, target - step)))
        spent = time.monotonic() - start
        most = max(int(CALL_SECONDS * (going[0].trainer.steps - step) / max(spent, 1e-6)), 1)
        # Processes must make the same calls, and their clocks differ.
        most = BLOCK if devices.spans_processes(config.devices) else most
        for loop in going:
            loop.note(spent)
