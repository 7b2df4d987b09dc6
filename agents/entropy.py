"""Random numbers from the operating system, which no seed can reproduce. Live parts use these."""

import os

import numpy as np

from agents.arrays import Floats, Ints


def secret_words(count: int) -> Ints:
    """Words of 64 random bits."""
    return np.frombuffer(os.urandom(8 * count), np.int64)


def secret_uniforms(count: int) -> Floats:
    """Random numbers strictly between 0 and 1."""
    return np.asarray(((secret_words(count) & (1 << 52) - 1) + 0.5) / (1 << 52))
