"""The homes to visit, from a centre's verdicts: the strongest evidence first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import takewhile
from statistics import median
from typing import Any

from agents.centre import Verdict

_WORDS = {
    "dead": "sends nothing",
    "flat": "is stuck at one reading, or at zero",
    "reversed": "runs backwards",
    "intermittent": "drops out at times",
    "disordered": "sends noise, or its readings out of order",
    "low": "reads low",
    "high": "reads high",
    "unfamiliar": "looks like another home's meter",
}
"""In order of precedence, where several tests fail at once."""
_STATUSES = ("ongoing", "unconfirmed", "ended")
_LEAST_FACTOR, _MOST_FACTOR = 0.36, 2.8
"""The bits cannot measure much beyond these."""


@dataclass(frozen=True)
class Job:
    """One home of the work list."""

    rank: int
    meter: str
    status: str
    """ "ongoing" or "ended" for an incident, or "unconfirmed" if only windows raised alarms."""
    fault: str
    """The likeliest, in plain words."""
    test: str
    factor: float | None
    start: datetime
    raised: datetime | None
    ended: datetime | None
    evidence: float
    """Summed over its alarms. A model of version 1 weighs each as 1."""
    alarms: int
    """How many of its windows raised one."""

    def to_dict(self) -> dict[str, Any]:
        """As `--json` and the table list it."""
        return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in asdict(self).items()}


def in_words(test: str, factor: float | None) -> str:
    """What a failed test says of a meter.

    >>> in_words("low", 0.52), in_words("high", 1.94)
    ('reads about 50% low', 'reads about 1.9 times too high')
    """
    if factor is None:
        return _WORDS[test]
    about = "about" if _LEAST_FACTOR < factor < _MOST_FACTOR else "at least"
    if factor < 1:
        return f"reads {about} {min(round(20 * (1 - factor)), 15) * 5}% low"
    return f"reads {about} {factor:.1f} times too high"


def incident_text(incident: Verdict) -> str:
    """One line."""
    words = in_words(incident.tests[0], incident.factor)
    end = f", ended {incident.ended:%Y-%m-%d}" if incident.ended else ""
    times = f"since {incident.start:%Y-%m-%d} (raised {incident.raised:%Y-%m-%d %H:%M}{end})"
    return f"{incident.meter} {words}, {times}"


def incidents_in(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Each incident as it last stood, in the order in which they were raised.

    An intermittent meter's longer spells of silence or stillness are part of its one incident.
    """
    latest = {(v.raised, v.meter, v.tests): v for v in verdicts if v.raised}
    by_home = defaultdict[str, list[Verdict]](list)
    for key in sorted(latest):
        own, incident = by_home[key[1]], latest[key]
        while same := next((each for each in own if _one_fault(each, incident)), None):
            own.remove(same)
            incident = _joined(same, incident)
        own.append(incident)
    incidents = (incident for own in by_home.values() for incident in own)
    return sorted(incidents, key=lambda each: (each.raised, each.meter))


def _one_fault(first: Verdict, second: Verdict) -> bool:
    tests, ends = {*first.tests, *second.tests}, (first.ended, second.ended)
    overlap = max(first.start, second.start) <= min(end or datetime.max for end in ends)
    return overlap and "intermittent" in tests and tests <= {"intermittent", "dead", "flat"}


def _joined(first: Verdict, second: Verdict) -> Verdict:
    ended = first.ended and second.ended and max(first.ended, second.ended)
    return replace(
        min(first, second, key=lambda each: each.raised or each.start),
        start=min(first.start, second.start),
        tests=tuple(dict.fromkeys(("intermittent", *first.tests, *second.tests))),
        alarm=not ended,
        ended=ended,
    )


def work_list(windows: Iterable[Verdict], incidents: Iterable[Verdict]) -> list[Job]:
    """A row for each home with an alarm or an incident, by status and then by evidence."""
    alarms, lasting = defaultdict[str, list[Verdict]](list), defaultdict[str, list[Verdict]](list)
    for verdict in windows:
        if verdict.alarm:
            alarms[verdict.meter].append(verdict)
    for incident in incidents:
        lasting[incident.meter].append(incident)
    jobs = [_job(meter, alarms[meter], lasting[meter]) for meter in {*alarms, *lasting}]
    jobs.sort(key=lambda job: (_STATUSES.index(job.status), -job.evidence, job.meter))
    return [replace(job, rank=rank) for rank, job in enumerate(jobs, 1)]


def _job(meter: str, alarms: list[Verdict], incidents: list[Verdict]) -> Job:
    """It names what the latest alarms show, which an older incident must not hide."""
    latest = list(takewhile(lambda each: each.tests == alarms[-1].tests, reversed(alarms)))[::-1]
    now = _foremost(latest[0]) if latest else None
    incident = max(
        reversed(incidents), key=lambda each: (each.alarm, each.tests[0] == now), default=None
    )
    if incident and incident.ended and alarms and alarms[-1].start >= incident.ended:
        alarms, incident = [each for each in alarms if each.start >= incident.ended], None
    evidence = sum(1.0 if each.evidence is None else each.evidence for each in alarms)
    if incident:
        status, lead = "ongoing" if incident.alarm else "ended", incident
        evidence = max(evidence, incident.evidence or 0)
        if incident.alarm and len(latest) > 1 and now not in incident.tests:
            lead = latest[0] if latest[0].start > incident.start else incident
        test = _foremost(lead)
    else:
        status, test = "unconfirmed", Counter(map(_foremost, alarms)).most_common(1)[0][0]
        lead = next(each for each in alarms if _foremost(each) == test)
    since = [v for v in alarms if v.start >= lead.start and test in v.tests] or [lead]
    factors = [each.factor for each in since if each.factor and test in ("low", "high")]
    factor = round(median(factors), 2) if factors else None
    others = (v for v in incidents if v.alarm and v.tests[0] != test)
    words = "; also ".join(
        [in_words(test, factor), *(in_words(v.tests[0], v.factor) for v in others)]
    )
    times = lead.start, lead.raised, lead.ended
    return Job(0, meter, status, words, test, factor, *times, round(evidence, 1), len(alarms))


def _foremost(verdict: Verdict) -> str:
    return verdict.tests[0] if verdict.raised else min(verdict.tests, key=list(_WORDS).index)
