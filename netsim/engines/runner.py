"""Choosing an engine, and running ranges of trials on it across threads."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import TypeVar

from agents.arrays import Ints
from agents.learning import row_width
from netsim.engines.batch import CLOCK, STOP, Batch, new_controls
from netsim.engines.custom import Custom, as_custom
from netsim.engines.history import with_history
from netsim.engines.plan import EVERYONE, Plan
from netsim.errors import InputError, suggestion
from netsim.io.signals import on_interrupt

ENGINES = ("compiled", "simpy")
MAX_THREADS = 1024
_MOST_TRIALS_IN_A_BATCH = 1 << 17

Digest = TypeVar("Digest")


@dataclass(frozen=True)
class Engine:
    """One way to run a plan's trials."""

    schedule: str
    """Either "simpy", or the module of the compiled engine that suits the plan."""
    fill: Callable[[Plan, Batch], None]
    reports_in_a_batch: float
    """Enough work for a few hundredths of a second."""

    @property
    def name(self) -> str:
        """Either "simpy" or "compiled"."""
        return "simpy" if self.schedule == "simpy" else "compiled"

    def simulate(self, plan: Plan, hypothesis: int, trials: range) -> Batch:
        """Run some trials. Each one's outcome depends on its number and on no other trial."""
        batch = Batch.blank(plan, hypothesis, trials, new_controls())
        self.fill(with_history(plan, self.fill, hypothesis, trials), batch)
        return batch

    def batch_size(self, plan: Plan) -> int:
        """How many trials make a batch."""
        work = plan.reports + (sensors := int(plan.fleet.first[-1]))
        for centre in plan.model.centres:
            if centre.learning:
                episode = centre.learning.episode + sensors + row_width(centre.llrs.size)
                work += centre.history * episode + plan.tests.size
        return max(1, min(int(self.reports_in_a_batch / work), _MOST_TRIALS_IN_A_BATCH))


def choose_engine(plan: Plan, name: str | None = None, custom: Custom | None = None) -> Engine:
    """The named engine; by default, the compiled one wherever it can run."""
    model = plan.model
    compilable = plan.config.focus != EVERYONE or all(c.sequential for c in model.centres)
    name = name or ("compiled" if compilable and not custom else "simpy")
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggestion(name, ENGINES)}")
    if name == "simpy":
        if custom:
            as_custom(custom).check(model)
        return Engine(name, partial(_schedule("simpy.world").simulate, custom=custom), 1e4)
    if custom or not compilable:
        raise InputError("only the simpy engine can run your own parts, or a rule with no kernel")
    if plan.network:
        return Engine("events", _schedule("compiled.events").simulate, 3e5)
    if model.homes:
        return Engine("playback", _schedule("compiled.playback").simulate, 1)
    if (lanes := _schedule("compiled.lanes")).suits(plan):
        return Engine("lanes", lanes.simulate, max(3e7, 512 * plan.reports))
    return Engine("windows", _schedule("compiled.windows").simulate, 2e6)


def _schedule(module: str) -> ModuleType:
    """Each is loaded only when it runs, which saves start-up time."""
    return import_module(f"{__package__}.{module}")


def thread_count(threads: int | None) -> int:
    """The number that was asked for, or else the cores that this process may use."""
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads or cores or 1


def run_trials(
    plan: Plan,
    engine: Engine,
    trials: range,
    threads: int,
    digest: Callable[[Batch], Digest],
    take: Callable[[Digest], None],
    progress: Callable[[float], None] | None = None,
) -> bool:
    """Run trials on threads, and return False if Ctrl-C cut them short.

    Each batch goes through `digest` on its worker thread, which must copy whatever it keeps, and
    the digests go to `take`, in order, on this thread. After Ctrl-C unfinished batches are left
    out whole, since keeping only their quick trials would bias every mean; monitored streams are
    kept as far as they got.
    """
    threads = 1 if engine.name == "simpy" else threads  # it holds the GIL
    size = min(engine.batch_size(plan), -(-len(trials) // threads))
    parts = (trials[start : start + size] for start in range(0, len(trials), size))
    running: deque[tuple[range, Ints, Future[list[Digest]]]] = deque()
    stopped = False

    spent = threading.local()

    def work(part: range, controls: Ints) -> list[Digest]:
        digests = []
        for hypothesis in plan.hypotheses:
            last = getattr(spent, "batch", None)
            batch = Batch.blank(plan, hypothesis, part, controls, last, engine.schedule != "lanes")
            engine.fill(with_history(plan, engine.fill, hypothesis, part, controls), batch)
            if controls[STOP]:
                kept = plan.config.monitoring and len(begun := batch.begun())
                return [digest(begun)] if kept else []
            digests.append(digest(batch))
            spent.batch = batch
        return digests

    def stop() -> None:
        nonlocal stopped
        stopped = True
        for _, controls, _ in running:
            controls[STOP] = 1

    with ThreadPoolExecutor(threads) as pool, on_interrupt(stop):
        try:
            while True:
                for part in islice(parts, 0 if stopped else 2 * threads - len(running)):
                    controls = new_controls()
                    running.append((part, controls, pool.submit(work, part, controls)))
                if not running:
                    return not stopped
                part, controls, future = running[0]
                if stopped:
                    stop()  # a part may have been submitted while the signal was handled
                if wait([future], timeout=0.1).done:
                    running.popleft()
                    for digested in future.result():
                        take(digested)
                    share = 1.0
                else:
                    share = controls[CLOCK] / plan.config.horizon if plan.config.monitoring else 0
                if progress and not stopped:
                    progress((part.start - trials.start + share * len(part)) / len(trials))
        finally:
            stop()
