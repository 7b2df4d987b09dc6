"""Shares of windows, which are not independent: one home's alarms recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.distributions import TAIL
from netsim.estimates import Estimate, ratio_variance, share

_UNSEEN_CLUSTER = 0.25
"""The squared residual of a cluster that is half hits, as a share of its size squared."""


def clustered_share(hits: NDArray[np.bool_], *labellings: NDArray[Any]) -> Estimate:
    """A proportion of outcomes that are alike where they have a label in common, such as a home.

    It is Korn and Graubard's interval: Clopper-Pearson's, on the count over the design effect.
    The first labelling also allows for a cluster unlike any that was seen, so that with no hits
    each of its clusters counts as about one outcome. Further ones add what their own spread shows.
    One with two columns puts each outcome in two clusters, such as both homes of a swap.

    >>> round(clustered_share(np.zeros(1000, bool), np.arange(1000) // 10).high, 3)
    0.037
    """
    from scipy.special import stdtrit  # noqa: PLC0415

    value, effect = float(hits.mean()), 1.0
    for place, labels in enumerate(labellings):
        cluster = np.unique(labels.ravel(), return_inverse=True)[1]
        counted = np.repeat(hits, labels.size // len(hits))
        sizes = np.bincount(cluster).astype(float)
        size, unseen = float(sizes @ sizes) / len(hits), _UNSEEN_CLUSTER * (place == 0)
        independent = len(hits) * value * (1 - value) + unseen * size
        if len(sizes) == 1 or not independent:
            effect += (size - 1) * (place == 0)
            continue
        sums = np.asarray(np.bincount(cluster, counted), float)
        seen = ratio_variance(sums, sizes) * len(counted) ** 2
        effect += min(max((seen + unseen * size**2) / independent, 1), size) - 1
    freedom = np.maximum([len(hits), len(np.unique(labellings[0]))], 2) - 1
    by_outcome, by_cluster = stdtrit(freedom, 1 - TAIL)
    count = max(len(hits) / effect * float(by_outcome / by_cluster) ** 2, 1)
    return share(value * count, count).model_copy(update={"value": value})


def clustered_rate(events: NDArray[Any], exposures: NDArray[Any]) -> Estimate:
    """Events for each unit of exposure: Garwood's interval, widened by the clusters' dispersion.

    >>> round(clustered_rate(np.zeros(10), np.ones(10)).high, 3)
    0.369
    """
    from scipy.special import gammaincinv  # noqa: PLC0415

    count, exposure, dispersion = float(events.sum()), float(exposures.sum()), 1.0
    if count and len(events) > 1:
        dispersion = max(ratio_variance(events.astype(float), exposures) * exposure**2 / count, 1)
    ends = gammaincinv([count / dispersion, count / dispersion + 1], [TAIL, 1 - TAIL])
    low, high = np.nan_to_num(ends) * dispersion / exposure
    return Estimate(value=count / exposure, low=float(low), high=float(high))
