"""What each centre makes of a symbol that a cipher protects.

It is drawn once for each report and centre. A retry resends the same ciphertext, so it tells
nothing more.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from agents.arrays import Floats
from agents.encryption import channel
from agents.sensor import bit_errors
from agents.side_information import CELLS
from netsim.scenario.centres import Centre
from netsim.scenario.radio.kinds import Ieee802154
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import NodeGroup


def correlation(scenario: Scenario, group: NodeGroup, centre: Centre) -> float:
    """How well a centre knows a group's key: 1 if it has it, and 0 if it knows nothing of it."""
    if centre.kind == "matched":
        return group.reciprocity if group.cipher == "channel" else 1
    if group.cipher != "channel" or centre.kind != "informed":
        return 0
    if centre.link and centre.link.correlation is not None:
        return group.reciprocity * centre.link.correlation
    if not (centre.position or centre.gateways):
        return 0
    legitimate = (c for c in scenario.centres.values() if c.kind == "matched")
    gaps = (math.dist(a, b) for other in legitimate for a in other.sites for b in centre.sites)
    wavelength = (scenario.network.radio or Ieee802154()).wavelength
    return group.reciprocity * channel.spatial_correlation(min(gaps, default=math.inf) / wavelength)


def reception(scenario: Scenario, group: NodeGroup, centre: Centre, levels: int) -> Floats:
    """[symbol sent, symbol read], after the link's bit errors and any deciphering."""
    errors = bit_errors(scenario.network.seen_by(centre.link).bit_error, levels, levels)
    if not group.cipher:
        return errors
    return channel.deciphered(correlation(scenario, group, centre), levels) @ errors


def is_blind(scenario: Scenario, group: NodeGroup, centre: Centre) -> bool:
    """Whether a group's symbols are pure noise to a centre."""
    return bool(group.cipher) and not correlation(scenario, group, centre)


def weighs_gains(scenario: Scenario, group: NodeGroup, centre: Centre) -> bool:
    """Whether it is an eavesdropper whose own fading says something of the key."""
    return (
        centre.kind != "matched"
        and group.cipher == "channel"
        and not is_blind(scenario, group, centre)
    )


def with_gains(scenario: Scenario, group: NodeGroup, centre: Centre, levels: int) -> Floats:
    """[symbol sent, symbol read, cell of its gain]. Only an eavesdropper's cell says anything."""
    if not weighs_gains(scenario, group, centre):
        return np.repeat(
            reception(scenario, group, centre, levels)[..., None] / CELLS, CELLS, axis=2
        )
    errors = bit_errors(scenario.network.seen_by(centre.link).bit_error, levels, levels)
    wire = channel.overheard(correlation(scenario, group, centre), levels, CELLS)
    return np.asarray(np.einsum("swc,wr->src", wire, errors))


def cipher_notes(scenario: Scenario, groups: Iterable[NodeGroup]) -> Iterator[str]:
    """What the ciphers leave to each centre, in a sentence for each that does not read it all."""
    ciphered = {(group.cipher, group.reciprocity): group for group in groups if group.cipher}
    for group, (name, centre) in product(ciphered.values(), scenario.centres.items()):
        known = correlation(scenario, group, centre)
        if not known:
            timing = " It can still read when reports come, and when they stop."
            noise = f"The {group.cipher} cipher makes its symbols pure noise to {name}."
            yield noise + timing * (centre.kind == "learning")
        elif known < 1 or centre.kind != "matched":
            yield (
                f"{name}'s fading has a correlation of {known:.4g} with the sensors' estimates, so "
                f"it would invert {channel.deciphered(known, 2)[0, 1]:.3g} of their bits wrongly."
            )
