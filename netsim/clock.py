"""Simulated time: whole nanoseconds in a signed 64-bit integer, and the order of ties."""

SECOND = 10**9

MAX_SECONDS = 4e9
"""The longest simulated time, about 126 years. It leaves room to add any delay."""

NEVER = (1 << 63) - 1


def nanoseconds(seconds: float) -> int:
    """Seconds as simulated time."""
    return round(seconds * SECOND)


FRAME_END, DEATH, REPORT, SENSE, START, ARRIVAL, HANDOVER = range(1, 8)
"""Kinds of event, in the order that they take within one instant."""

COUNTER_BITS, KIND_SHIFT = 36, 60
COUNTER_MASK = (1 << COUNTER_BITS) - 1
SENSOR_MASK = (1 << KIND_SHIFT - COUNTER_BITS) - 1
"""Events of one instant go by rank: kind << KIND_SHIFT | sensor << COUNTER_BITS | counter."""
