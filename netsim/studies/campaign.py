"""Keeping the workers busy until every point is stored or has failed.

A point's evidence always covers its first n trials and no others. Ranges that finish early wait
for their turn, so a checkpoint is one number of trials and what they showed.
"""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from netsim.errors import InputError
from netsim.studies.jobs import Evidence, Job
from netsim.studies.spec import Point
from netsim.studies.store import SweepStore
from netsim.studies.workers import Promise, Workers

SECONDS_BETWEEN_CHECKPOINTS = 2.0


@dataclass(eq=False)
class _Underway:
    point: Point
    piece: int
    """The most trials in one job."""
    evidence: Evidence
    looks: list[int]
    """The numbers of trials at which it is still to be looked at."""
    early: dict[int, Evidence] = field(default_factory=dict)
    saved: float = field(default_factory=time.monotonic)

    @property
    def done(self) -> int:
        return self.evidence.tally.trials

    def jobs(self) -> Iterator[tuple["_Underway", Job]]:
        """Those that lead up to its next look."""
        trials = range(self.done, self.looks[0])
        if len(trials) <= self.piece:
            yield self, Job(self.point.task, trials, self.evidence)
            return
        for start in range(0, len(trials), self.piece):
            yield self, Job(self.point.task, trials[start : start + self.piece])


class Campaign:
    """Runs points on workers, and stores each as it finishes."""

    def __init__(self, store: SweepStore, workers: Workers) -> None:
        self._store, self._workers = store, workers
        self._ready: deque[Iterator[tuple[_Underway, Job]]] = deque()
        self._answers: SimpleQueue[tuple[_Underway, Job, Promise]] = SimpleQueue()
        self._promises: set[Promise] = set()
        self._underway: set[_Underway] = set()
        self._ended = 0
        self._failures: dict[str, str] = {}

    def run(
        self, pieces: list[tuple[Point, int]], progress: Callable[[float], None] | None
    ) -> dict[str, str]:
        """Run points, each in jobs of so many trials. Returns the causes of failure, by key."""
        self._ready.append(self._first_jobs(pieces))
        while self._fill():
            try:
                self._take(*self._answers.get(timeout=0.2))
            except Empty:
                continue
            if progress:
                begun = sum(each.done / each.looks[-1] for each in self._underway)
                progress((self._ended + begun) / len(pieces))
        return self._failures

    def _first_jobs(self, pieces: Iterable[tuple[Point, int]]) -> Iterator[tuple[_Underway, Job]]:
        for point, piece in pieces:
            stored = self._store.get("checkpoint", point.key)
            evidence = Evidence.from_json(stored) if stored else Evidence()
            looks = point.task.precision.looks(json.loads(point.task.table)["trials"])
            state = _Underway(
                point, piece, evidence, [n for n in looks if n >= evidence.tally.trials]
            )
            self._underway.add(state)
            yield from state.jobs()

    def _fill(self) -> bool:
        """Submit jobs while there is room, and say whether any is under way."""
        room = self._workers.room()
        while self._ready and len(self._promises) < room:
            state, job = next(self._ready[0], (None, None))
            if state is None or job is None:
                self._ready.popleft()
            elif state in self._underway:
                self._submit(state, job)
        return bool(self._promises)

    def _submit(self, state: _Underway, job: Job) -> None:
        try:
            promise = self._workers.submit(job, state.point.inputs)
        except Exception as error:
            self._fail(state, error)
        else:
            self._promises.add(promise)
            promise.add_done_callback(lambda _: self._answers.put((state, job, promise)))

    def _take(self, state: _Underway, job: Job, promise: Promise) -> None:
        self._promises.remove(promise)
        if state not in self._underway:
            return
        try:
            answer = promise.result()
        except Exception as error:
            self._fail(state, error)
            return
        if isinstance(answer, str):
            self._store.put("result", state.point.key, answer)
            self._store.remove("checkpoint", state.point.key)
            self._end(state)
        else:
            self._go_on(state, job, answer)

    def _go_on(self, state: _Underway, job: Job, answer: Evidence) -> None:
        if job.before is None:
            state.early[job.trials.start] = answer
            while state.done in state.early:
                state.evidence.add(state.early.pop(state.done))
        else:
            state.evidence, state.looks = answer, state.looks[1:]
        if job.before is not None or state.done == state.looks[0]:
            self._ready.appendleft(state.jobs())
        if time.monotonic() >= state.saved + SECONDS_BETWEEN_CHECKPOINTS:
            self._store.put("checkpoint", state.point.key, state.evidence.to_json())
            state.saved = time.monotonic()

    def _fail(self, state: _Underway, error: Exception) -> None:
        self._workers.room()  # the loss of the workers is not this point's fault
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        self._failures[state.point.key] = cause
        self._end(state)

    def _end(self, state: _Underway) -> None:
        self._underway.remove(state)
        self._ended += 1
