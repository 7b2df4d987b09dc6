"""The level of every interval that netsim gives: 95%."""

TAIL = 0.025
"""The chance beyond each end."""


def normal_margin(standard_error: float) -> float:
    """Half the width of a normal estimate's interval."""
    return 1.96 * standard_error


def normal_interval(value: float, standard_error: float) -> tuple[float, float]:
    """The interval of a normal estimate of something that cannot be negative."""
    return max(value - normal_margin(standard_error), 0), value + normal_margin(standard_error)
