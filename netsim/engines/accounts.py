"""What both of a network's drivers write into a batch about it."""

import numpy as np

from agents.arrays import Ints
from netsim.engines.batch import Batch
from netsim.network.state import COUNTS, Net


class Accounts:
    def __init__(self, net: Net, batch: Batch) -> None:
        self._batch = batch
        self.counts: Ints = np.zeros((len(COUNTS), len(batch)), np.int64)
        """[count, trial]"""
        self.by_node: Ints = np.zeros((2, len(net.nodes)), np.int64)
        """Each node's reports and its energy."""

    def close(self, net: Net) -> None:
        self._batch.counts |= dict(zip(COUNTS, self.counts, strict=True))
        self._batch.totals = {
            "latencies": net.latencies,
            "made": self.by_node[0],
            "energy": self.by_node[1],
            "heard": net.paths["heard"].copy(),
        }
        if len(net.trace):
            self._batch.totals["trace"] = net.trace[: net.progress[0]["traced"]]
