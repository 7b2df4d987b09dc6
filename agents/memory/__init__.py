"""Readings that depend on earlier ones: their sources, and what a centre remembers of them."""
