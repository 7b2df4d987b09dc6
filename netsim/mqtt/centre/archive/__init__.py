"""A journal at rest: its contents as tables, and the removal of old traffic."""
