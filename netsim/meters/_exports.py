"""What `netsim.meters` offers from the layers under it."""

from agents.centre import Verdict
from netsim.io.tables.readings import Readings, read
from netsim.io.tables.values import read_column, read_columns

__all__ = ["Readings", "Verdict", "read", "read_column", "read_columns"]
