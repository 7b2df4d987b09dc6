"""Radios: reception by the ratio of signal to interference, and the standards built on it."""
