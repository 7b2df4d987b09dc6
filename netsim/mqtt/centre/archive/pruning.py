"""`prune`: forget a journal's oldest symbols, and keep all that follows from them.

Each centre's state at the cut takes the place of those symbols. The meters' numbers, the totals and
the decisions stay.
"""

import math
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from netsim.engines.custom import Custom, as_custom
from netsim.errors import InputError
from netsim.mqtt.centre.journal import Cut, Journal, Origin
from netsim.mqtt.centre.records import LiveCentre, doubts_until


def prune(
    journal: Path | str, before: datetime | timedelta, *, custom: Custom | None = None
) -> dict[str, Any]:
    """Remove the symbols from before a time, or older than a span. `fuse` must be stopped.

    A journal with centres of your own needs their `custom`, and keeps their unfinished tests'
    symbols. The result has the readings `removed` and `kept`, and the file's `bytes`.
    """
    moment = _moment(before)
    with Journal(journal):  # A writer would make a file that is not there.
        pass
    with Journal(journal, {}) as stored:
        if custom:
            as_custom(custom).check_centres(stored.records)
        centres = [LiveCentre.at_start(stored, name, custom) for name in stored.records]
        stateless = [each for each in centres if not each.has_state]
        for each in (each for each in stateless if each.persistent):
            raise InputError(
                f"{stored.path}: {each.name} is a persistent centre of your own, which needs all "
                "of its symbols at each start; keep this journal, and name a new one"
            )
        earlier = stored.cut
        most = min((stored.last_decided(each.name) for each in stateless), default=math.inf)
        cut = _last_run(stored, moment, most)
        if cut.readings > earlier.readings:
            stateful = [each for each in centres if each.has_state]
            cut = cut._replace(doubts=doubts_until(stored, stateful, cut.run))
            origins = {c.name: Origin(cut.readings, cut.time, c.state()) for c in stateful}
            for each in stateless:
                origins[each.name] = Origin(*stored.next_decision(each.name, cut.readings), None)
            stored.remove_until(cut, origins)
        kept = stored.counts()["readings"] - cut.readings
    removed = cut.readings - earlier.readings
    return {"removed": removed, "kept": kept, "bytes": stored.path.stat().st_size}


def _moment(before: datetime | timedelta) -> float:
    if isinstance(before, timedelta):
        if before < timedelta():
            raise InputError("the time to keep cannot be negative")
        return time.time() - before.total_seconds()
    if not isinstance(before, datetime):
        raise InputError(f"before must be a datetime or a timedelta, not {before!r:.60}")
    return before.timestamp() if before.year > 1970 else 0.0


def _last_run(journal: Journal, moment: float, most_readings: float) -> Cut:
    """Before the first that must stay, so that a clock that was set back costs nothing newer."""
    run, readings, last, _ = journal.cut
    query = "SELECT id, time, length(symbols) FROM runs WHERE id > ? ORDER BY id"
    rows = journal.db.execute(query, (run,))
    for number, when, count in rows:
        if when >= moment or readings + count > most_readings:
            break
        run, readings, last = number, readings + count, when
    rows.close()
    return Cut(run, readings, last)
