"""The air under a scenario's radio, before any trial."""

from typing import Any

import numpy as np

from agents.arrays import Floats, records_of
from agents.rng import name_key
from netsim.clock import NEVER, nanoseconds
from netsim.network.radio import air as types
from netsim.network.radio import curves, ieee802154
from netsim.network.radio.air import Air
from netsim.network.radio.propagation import SHADOW_BITS, squared_distances
from netsim.network.radio.senders import Senders
from netsim.network.state import BEYOND_ANY_FADE
from netsim.network.topology import Geometry, layout_key
from netsim.scenario.radio.kinds import Lora

_NO_CAPTURE = 1e200
_NEGLIGIBLE = 1e-4
"""Shadowing and fading are not drawn for a signal this far below the least that is received."""
_FEW = 400
"""Among more stations than this, working a gain out is quicker than fetching it from memory."""
_OWN = ("radio", "stations", "times", "jamming", "locks", "frames", "latest", "curve")


def air_of(geometry: Geometry, senders: Senders) -> Air:
    """The tables. A driver runs on `own_copy` of them."""
    radio, survey, loss = geometry.radio, geometry.survey, geometry.path_loss
    sensors, gateways = len(geometry.names), len(geometry.sites)
    shadows = np.empty(0)
    if loss and loss.shadowing_db:
        middles = (np.arange(1 << SHADOW_BITS) + 0.5) / (1 << SHADOW_BITS)
        shadows = 10 ** (-geometry.shadows_db(middles) / 10)
    distances = np.sqrt(squared_distances()) * (loss.reference_distance if loss else 1)
    least = (senders.each("floor") / senders.profiles["boost"].max()).min()
    settings = _settings(geometry, senders) | {
        "negligible": _NEGLIGIBLE * least / shadows.max(initial=1)
    }
    stations = np.zeros(sensors + gateways, types.STATION)
    stations["name"] = [*geometry.names.tolist(), *(name_key(n) for n, _ in geometry.gateways)]
    stations["link_name"][:sensors] = geometry.link_names if len(shadows) else 0
    stations["profile"] = np.append(senders.chosen, [len(senders.profiles) - 1] * gateways)
    locks = np.append(np.ones(sensors, np.int64), [settings["demodulators"]] * gateways)
    stations["first_lock"] = np.cumsum(locks) - locks
    blank = np.zeros(1, types.LINK)
    air = (types.Lorawan if isinstance(radio, Lora) else types.Wpan)(
        radio=records_of(types.RADIO, [settings]),
        profiles=senders.profiles,
        stations=stations,
        times=np.zeros((len(stations), 3), np.int64),
        jamming=np.zeros((len(stations), 2)),
        locks=np.zeros(locks.sum(), types.LOCK),
        frames=np.zeros(64, types.FRAME),
        latest=np.zeros(2 * settings["channels"] + 1, np.int64),
        gains=np.empty((0, 0), np.float32),
        pairs=np.empty((0, 0)),
        hearer_starts=np.empty(0, np.int32),
        hearers=np.empty(0, np.int32),
        decay=geometry.mean_gains(distances) if loss else np.empty(0),
        shadows=shadows,
        link_starts=np.searchsorted(
            survey.senders if survey else [], np.arange((len(stations) + 1) * bool(survey))
        ),
        links=np.append(survey.links, blank) if survey else blank[:0],
        curve=_curve(geometry),
    )
    return placed(air, geometry)


def own_copy(air: Air) -> Air:
    """What one driver changes, copied."""
    return air._replace(**{name: getattr(air, name).copy() for name in _OWN})


def placed(air: Air, geometry: Geometry) -> Air:
    """The same air, with its stations where a geometry has them."""
    sensors, stations = len(geometry.names), air.stations
    places = np.vstack([geometry.positions, geometry.sites])
    stations["x"], stations["y"] = (places - places.mean(axis=0)).T
    if geometry.survey:
        among_gateways = geometry.survey.at_gateways(sensors, len(stations))[0]
    else:
        offsets = geometry.sites[:, None] - geometry.sites
        among_gateways = geometry.mean_gains(np.hypot(*offsets.transpose(2, 0, 1)))
    np.fill_diagonal(among_gateways, 0)
    gains = np.minimum(np.vstack([geometry.gains, among_gateways]), 1e30).astype(np.float32)
    profiles = air.profiles[stations["profile"]]
    floors = np.where(profiles["floor"], profiles["floor"], air.profiles["floor"].max())
    # A link that a trace shows as dead for most of the time may still be heard now and then.
    fade = 1e-9 if geometry.survey else BEYOND_ANY_FADE if geometry.fading else 1 - 1e-6
    senders, gateways = np.nonzero(gains >= (fade * floors / profiles["boost"])[:, None])
    centres = len(geometry.scenario.centres)
    rows = senders * centres + geometry.owners[gateways]
    order = np.lexsort((-gains[senders, gateways], rows))
    paired = len(stations) if len(stations) <= _FEW and not geometry.survey else 0
    return air._replace(
        gains=gains,
        pairs=np.zeros((paired, paired)),
        hearer_starts=np.searchsorted(rows, np.arange(len(stations) * centres + 1)).astype(
            np.int32
        ),
        hearers=(sensors + gateways[order]).astype(np.int32),
    )


def _settings(geometry: Geometry, senders: Senders) -> dict[str, Any]:
    scenario, radio, loss, survey = (
        geometry.scenario,
        geometry.radio,
        geometry.path_loss,
        geometry.survey,
    )
    profiles, capture_db = senders.profiles, scenario.network.capture_db
    answers = profiles["ack_airtime"].max() * profiles["acknowledged"].any()
    shared = {
        "sensors": len(geometry.names),
        "memory": 2 * max((senders.each("airtime") + 2 * senders.each("pilot")).max(), answers)
        + ieee802154.TURNAROUND,
        "layout_key": layout_key(scenario.seed),
        "per_squared_metre": loss.reference_distance**-2 if loss else 1,
        "trace_length": survey.length if survey else NEVER,
        "trace_start": bool(
            survey
            and survey.length != NEVER
            and not ((scenario.monitor or scenario.meters) and scenario.trials == 1)
        ),
    }
    if isinstance(radio, Lora):
        return shared | {
            "channels": radio.channels,
            "demodulators": radio.demodulators,
            "cca_threshold": 1,
            "rule": curves.RULES.index(radio.interference),
            "forgiven": nanoseconds(3 * radio.at(7).symbol_seconds),
        }
    threshold = radio.cca_threshold_dbm
    return shared | {
        "channels": 1,
        "demodulators": 1,
        "noise": curves.NOISE,
        "rule": radio.interference == "ns-3",
        "cca_threshold": 10 if threshold is None else 10 ** ((threshold - radio.sensitivity) / 10),
        "cca_window": nanoseconds(radio.detection_seconds) * (radio.cca == "window"),
        "capture": 10 ** (capture_db / 10) if capture_db else _NO_CAPTURE,
    }


def _curve(geometry: Geometry) -> Floats:
    if not isinstance(radio := geometry.radio, Lora):
        return curves.hazards()
    isolation = np.array(radio.isolation_db or curves.ISOLATION_DB, float)
    if capture_db := geometry.scenario.network.capture_db:
        np.fill_diagonal(isolation, capture_db)
    return curves.margins(isolation)
