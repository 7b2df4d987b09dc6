"""Invented readings with memory, and a way to feed symbols to a live centre without a broker."""

from copy import copy
from functools import cache

import numpy as np
from scipy.signal import lfilter

import netsim
from agents.packet import SymbolBatch
from netsim.mqtt.centre.records import LiveCentre, decisions_of, records_of
from netsim.scenario.model import load_model


def scenario(source, count=1, bound=0.01, **rest):
    group = {"name": "m", "count": count, "source": source, "flip": [0, 0.1]} | rest.pop(
        "group", {}
    )
    table = {"sensors": [group], "test": {"alpha": bound, "beta": bound}} | rest
    return netsim.Scenario.model_validate(table)


def wandering(seed, count, rho=0.9):
    """Unit Gaussian noise with first-order memory."""
    noise = np.random.default_rng(seed).standard_normal(count + 200)
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[200:]


def flipped(bits, seed=0):
    return bits & (np.random.default_rng(seed).random(np.shape(bits)) >= 0.1)


def save(path, **columns):
    arrays = map(np.asarray, columns.values())
    cells = [(each.astype(str) if each.dtype.kind == "M" else each).tolist() for each in arrays]
    rows = (",".join(map(str, row)) for row in zip(*cells, strict=True))
    path.write_text("\n".join([",".join(columns), *rows]) + "\n")
    return path


def minutes(numbers):
    return np.datetime64("2024-01-01T00:00") + np.asarray(numbers) * np.timedelta64(1, "m")


class Live:
    """The legitimate centre of `fuse`."""

    def __init__(self, given):
        self.model = load_model(given)
        self.record = records_of(self.model)["lfc"]
        registry = self.model.registry
        self.sender = cache(lambda meter: (name := registry.id_of(meter), registry.require(name)))
        self.reset()

    def reset(self, **changes):
        self.centre = LiveCentre("lfc", self.record | changes, self.model.registry, ["lfc"])
        self.seqs = {}
        return self

    def first_decisions(self, episodes):
        """Of one meter's episodes, each from where the centre now stands, which is built once."""
        start, state = self.centre, self.centre.agent.state
        for symbols in episodes:
            self.centre, self.seqs, start.agent.state = copy(start), {}, state
            yield self.send([(0, symbols)])[0]

    def send(self, reports):
        """Reports are pairs of a meter's number and its symbols."""
        batches = []
        for meter, symbols in reports:
            seq = self.seqs.get(meter, 0)
            self.seqs[meter], (name, group) = seq + len(symbols), self.sender(meter)
            content = np.asarray(symbols, np.uint8).tobytes()
            batches.append(SymbolBatch(name, "boot", group, seq, 0, 0.0, content))
        return decisions_of([self.centre], batches)


def in_turn(symbols, batch=1):
    """Reports from symbols [turn, meter]."""
    return [
        (meter, symbols[turn : turn + batch, meter])
        for turn in range(0, len(symbols), batch)
        for meter in range(symbols.shape[1])
    ]
