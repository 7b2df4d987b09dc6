"""The file reader, under the names that the manual gives it."""

from netsim.io.tables.readings import Readings, read
from netsim.io.tables.table import read_column, read_columns

__all__ = ["Readings", "read", "read_column", "read_columns"]
