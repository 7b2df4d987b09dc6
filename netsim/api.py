"""`netsim.run`: from a scenario to its result."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import Any

from agents.centre import FusionCentre
from agents.packet import Packet
from agents.sensor import Encoder
from netsim.engines.batch import Batch
from netsim.engines.custom import Custom
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine, run_trials, thread_count
from netsim.errors import InputError
from netsim.io.files import keeping, user_path
from netsim.results.result import Interrupted, Result
from netsim.results.summary import check_measurable, summarise, with_rare_errors
from netsim.results.tally import Tally
from netsim.scenario.files import ScenarioLike

__all__ = ["Encoder", "FusionCentre", "Packet", "run"]


def run(
    scenario: ScenarioLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    engine: str | None = None,
    trials: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    rare: bool = False,
    out: str | Path | None = None,
    trace: bool = False,
    custom: Custom | None = None,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Run a scenario: a `Scenario`, the path of a TOML file, or a shipped name.

    `overrides` sets dotted keys, as in {"network.loss": 0.1}. `out` names a folder for every trial,
    the resolved scenario, a picture and a report; with `trace`, for the first trial's packets too.
    `custom` holds your own parts. `rare` measures errors by importance sampling.
    `progress` is called with the share that is done.

    Bad input raises `InputError` before any work. Ctrl-C raises `Interrupted`, which carries the
    result so far, and a failure of the disk `NotSaved`, which carries the whole.
    """
    given = {key: value for key, value in (("trials", trials), ("seed", seed)) if value is not None}
    overrides = {**(overrides or {}), **given}
    plan = prepare(scenario, overrides)
    if rare:
        check_measurable(plan, customised=bool(custom))
    if trace and not (out and plan.network):
        raise InputError("a trace needs an output folder, and a network with an airtime or a radio")
    if trace and custom:
        raise InputError("a trace replays the scenario alone, so it cannot show your own parts")
    chosen = choose_engine(plan, engine, custom)
    threads = thread_count(threads)
    with ExitStack() as stack:
        tally, folder = Tally(), None
        if out is not None:
            from netsim.reports.output import RunFolder  # noqa: PLC0415

            folder = stack.enter_context(RunFolder(user_path(out), plan))
            if trace and threads > 1:
                folder.start_trace()

        def digest(batch: Batch) -> tuple[Tally, Batch | None]:
            return Tally.of(plan, batch), deepcopy(batch) if folder else None

        def take(digested: tuple[Tally, Batch | None]) -> None:
            tally.add(digested[0])
            if folder and digested[1]:
                folder.add(digested[1])

        every_trial = range(plan.model.scenario.trials)
        whole = run_trials(plan, chosen, every_trial, threads, digest, take, progress)
        if not tally.trials:
            raise KeyboardInterrupt
        try:
            result = summarise(
                plan, tally, chosen.name, interrupted=not whole, custom=custom, threads=threads
            )
        except KeyboardInterrupt:  # among a network's replicates
            result = summarise(plan, tally, chosen.name, interrupted=True, custom=custom)
        if rare and not result.interrupted:
            result = with_rare_errors(plan, result)
        if folder:
            try:
                with keeping(result):
                    folder.finish(result, tally, custom, rare=rare, trace=trace)
            except KeyboardInterrupt:
                raise Interrupted(result) from None
    if result.interrupted:
        raise Interrupted(result)
    return result
