"""A scenario's network before any trial: its settings as records, and what can be foretold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agents.arrays import Floats, Ints, Records
from agents.rng import HALF_RANGE, threshold_of
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.errors import InputError
from netsim.network import state
from netsim.network.links import LinkSpec
from netsim.network.mac import MACS, NAMES
from netsim.network.routing import grow_tree
from netsim.network.state import INVERTED, LYING, NOBODY, SINK, Net, Routes
from netsim.network.topology import Geometry
from netsim.scenario.model import Model
from netsim.scenario.network import Network
from netsim.scenario.sensors import NodeGroup

MAX_PACKETS = 2e7
_TRACE_ROWS_AT_ONCE = 1 << 15
MAX_PATHS = 5e7
_NO_CAPTURE = 1e200


@dataclass(frozen=True)
class Layout:
    """A network's tables, from which each driver makes state of its own."""

    geometry: Geometry
    settings: Records
    groups: Records
    nodes: Records
    receivers: Records
    gains: Floats
    """[sensor, centre]"""
    squares: int
    routes: Routes

    @property
    def units_in_joule(self) -> float:
        """How many of the counted units of energy make a joule."""
        return float(self.settings["units_in_joule"][0])

    def size_energy_for(self, seconds: float) -> None:
        """Count energy in nanojoules, or in whatever larger unit keeps its sums within 62 bits."""
        watts = max(self.settings[name][0] for name in ("tx_watts", "rx_watts"))
        most = max(watts, self.groups["idle_watts"].max()) * seconds * max(len(self.nodes), 1e4)
        self.settings["units_in_joule"] = min(1e9, 4e18 / max(most, 1))

    def new_net(self, tracing: bool = False) -> Net:
        """State of its own for one driver."""
        paths = np.zeros(self.gains.shape, state.PATH)
        paths["gain"] = self.gains
        room, routes = len(self.nodes) + 64, self.routes
        return Net(
            settings=self.settings,
            groups=self.groups,
            fresh_nodes=self.nodes,
            nodes=np.empty_like(self.nodes),
            receivers=self.receivers.copy(),
            paths=paths,
            cells=np.empty(self.squares, np.int64),
            packets=np.empty(room, state.PACKET),
            reports=np.empty((room, self.settings["symbols"][0], 4), np.int64),
            progress=np.zeros(1, state.PROGRESS),
            outbox=np.empty((len(self.receivers) + 8, 3), np.int64),
            counts=np.zeros(len(state.COUNTS), np.int64),
            latencies=np.zeros(state.LATENCY_BINS, np.int64),
            trace=np.empty((_TRACE_ROWS_AT_ONCE * tracing, len(state.TRACE_COLUMNS)), np.int64),
            routes=routes._replace(orphans=routes.orphans.copy(), heap=np.empty_like(routes.heap)),
        )


def with_room(net: Net) -> Net:
    """The same state, with room for the next transition."""
    progress = net.progress[0]
    if progress["used"] == len(net.packets):
        if net.reports.size > 4 * MAX_PACKETS:
            raise InputError(
                f"over {MAX_PACKETS:g} reports are waiting in queues, because the network cannot "
                "carry its load; set network.queue, or lengthen the period"
            )
        net = net._replace(packets=doubled(net.packets), reports=doubled(net.reports))
    return net


def doubled(rows: Records) -> Records:
    """The same rows, with as much room again."""
    return np.concatenate([rows, np.empty_like(rows)])


def lay_out(model: Model, name_offsets: Ints, links: tuple[LinkSpec, ...]) -> Layout:
    """A model's network, with its nodes placed and routed."""
    scenario = model.scenario
    group_of = np.repeat(np.arange(len(name_offsets)), np.diff(model.registry.firsts))
    if len(group_of) * len(links) > MAX_PATHS:
        raise InputError(f"sensors times centres may be at most {MAX_PATHS:g} in such a network")
    geometry = Geometry.of(model, name_offsets[group_of] + np.arange(len(group_of)))
    gains = geometry.gains()
    nodes, routes = _nodes(model, group_of), geometry.routes()
    nodes["x"], nodes["y"] = geometry.positions.T
    nodes["cell"], columns, squares = geometry.grid()
    settings = _settings(model, geometry, columns)
    if settings["tree"][0]:
        to_sink = np.zeros(gains.shape, state.PATH)[:, model.reference]
        to_sink["gain"] = gains[:, model.reference]
        grow_tree(nodes, to_sink, routes, bool(settings["fading"][0]), NOBODY)
    groups = [
        _group(group, scenario.network, geometry, settings["airtime"][0], offset, known.levels)
        for group, offset, known in zip(
            model.groups, name_offsets, model.registry.groups, strict=True
        )
    ]
    pairs = zip(links, scenario.centres.items(), strict=True)
    receivers = [
        _receiver(link, name, scenario.network.seen_by(c.link)) for link, (name, c) in pairs
    ]
    tables = _records(state.GROUP, groups), nodes, _records(state.RECEIVER, receivers)
    return Layout(geometry, settings, *tables, gains, squares, routes)


def _records(dtype: np.dtype[Any], rows: list[dict[str, Any]]) -> Records:
    records = np.zeros(len(rows), dtype)
    for name in rows[0]:
        records[name] = [row[name] for row in rows]
    return records


def _settings(model: Model, geometry: Geometry, grid_columns: int) -> Records:
    network, radio = model.scenario.network, geometry.radio
    airtime = network.airtime or 0.0
    if network.radio and network.airtime is None:
        payload = radio.payload_for(network.symbols_per_packet * (model.levels - 1).bit_length())
        if payload > radio.most_payload_bytes:
            raise InputError(
                f"network.radio: a payload of {payload} bytes does not fit; "
                f"{radio.kind} carries at most {radio.most_payload_bytes}"
            )
        airtime = radio.airtime(payload)
    number = NAMES.index(network.mac or "ideal")
    # A slot is long enough for its acknowledgement, and a bare airtime says nothing of one.
    acknowledged = network.retries and network.radio and not MACS[number].slotted
    capture = 10 ** (network.capture_db / 10) if network.capture_db else _NO_CAPTURE
    exponent = network.path_loss.exponent if network.path_loss and network.capture_db else 2
    row = {
        "mac": number,
        "collides": bool(network.mac),
        "senses": MACS[number].senses,
        "airtime": max(nanoseconds(airtime), bool(network.mac)),
        "ack_time": nanoseconds(radio.ack_seconds) if acknowledged else 0,
        "backoff": max(
            1, nanoseconds(network.backoff or MACS[number].backoff_unit(network, airtime))
        ),
        "retries": network.retries,
        "ack_loss_threshold": threshold_of(network.ack_loss),
        "queue": NEVER if network.queue is None else network.queue,
        "symbols": network.symbols_per_packet,
        "levels": model.levels,
        "reference": model.reference,
        "wake_interval": nanoseconds(network.wake_interval),
        "tree": network.routing == "tree",
        "fading": bool(network.path_loss and network.path_loss.fading == "rayleigh"),
        "grid_columns": grid_columns,
        "capture": capture,
        "capture_squared_distances": capture ** (2 / exponent),
        "squared_range": geometry.range**2,
        "tx_watts": radio.tx_watts,
        "rx_watts": radio.rx_watts,
    }
    return _records(state.SETTINGS, [row])


def _group(
    group: NodeGroup, network: Network, geometry: Geometry, airtime: int, offset: int, levels: int
) -> dict[str, Any]:
    radio, relays = geometry.radio, network.routing == "tree"
    duty = float(relays) if group.duty_cycle is None else group.duty_cycle
    return {
        "name_offset": offset,
        "period": nanoseconds(group.period),
        "poisson": group.arrivals == "poisson",
        "mean_life": nanoseconds(group.mean_life or 0),
        "awake": nanoseconds(duty * network.wake_interval),
        "rest": round(airtime * (1 / group.airtime_share - 1)),
        "levels": levels,
        "drift": group.drift_ppm / 1e6,
        "battery": group.battery or np.inf,
        "idle_watts": duty * radio.rx_watts + (1 - duty) * radio.sleep_watts,
    }


def _receiver(link: LinkSpec, name: str, network: Network) -> dict[str, Any]:
    after_loss = after_success = network.loss
    if network.burst and 0 < network.loss < 1:
        after_loss = 1 - 1 / network.burst
        after_success = network.loss / (1 - network.loss) / network.burst
        if after_success > 1 + 1e-12:
            raise InputError(
                f"the link to {name}: a loss of {network.loss:g} needs a burst of at least "
                f"{network.loss / (1 - network.loss):.3g}"
            )
    cuts = {
        "loss_after_loss": threshold_of(after_loss),
        "loss_after_success": threshold_of(after_success),
    }
    return link._asdict() | cuts


def _nodes(model: Model, group_of: Ints) -> Records:
    nodes = np.zeros(len(group_of), state.NODE)
    nodes["group"], nodes["parent"] = group_of, SINK
    nodes["fails_at"] = nodes["dead_at"] = nodes["fault_at"] = nodes["hurry_at"] = NEVER
    nodes["filling"] = nodes["current"] = NOBODY
    first = 0
    for group in model.scenario.sensors:
        members, first = nodes[first : first + group.count], first + group.count
        for fault in group.faults:
            chosen = slice(None) if fault.sensors is None else list(fault.sensors)
            if fault.kind == "dead":
                earlier = members["fails_at"][chosen]
                members["fails_at"][chosen] = np.minimum(earlier, nanoseconds(fault.at))
            elif fault.kind == "chatty":
                members["hurry_at"][chosen] = nanoseconds(fault.at)
                members["haste"][chosen] = fault.factor
            else:
                members["fault_at"][chosen] = nanoseconds(fault.at)
                members["fault_symbol"][chosen] = {"inverted": INVERTED, "lying": LYING}.get(
                    fault.kind, fault.symbol
                )
    return nodes


_HOPELESS = 3e-3
"""A share so small that waiting for it by default would look like a hang."""


class Forecast(NamedTuple):
    """For sizing the cap, never for reporting."""

    deliveries: Floats
    """[centre, group]: the share of all reports that come from there to here; 0 if hopeless."""
    latency: float
    """Seconds, erring long."""


def forecast(layout: Layout) -> Forecast:
    """Raises InputError for a network that cannot work."""
    settings, nodes = layout.settings[0], layout.nodes
    with np.errstate(divide="ignore", over="ignore"):
        audible: Floats = (
            np.exp(-1 / layout.gains) if settings["fading"] else (layout.gains >= 1).astype(float)
        )
    _check_routes(layout, audible[:, settings["reference"]])
    own = SECOND / layout.groups["period"][nodes["group"]] / settings["symbols"]
    carried, hops = _carried(layout, own)
    _check_airtime(layout, own, carried)

    airtime, tries = settings["airtime"] / SECOND, settings["retries"] + 1
    load = airtime * (carried @ audible[:, settings["reference"]])
    clear = _clear_share(settings, load)
    kept = 1 - layout.receivers["loss_threshold"] / HALF_RANGE
    hop = 1 - (1 - kept[settings["reference"]] * (0.6 if settings["fading"] else 1)) ** tries
    shares = np.minimum(carried @ audible / own.sum(), 1) * kept * clear * hop ** (hops - 1)
    hopeless = (shares < _HOPELESS * shares[settings["reference"]]) | (clear < _HOPELESS)

    cycle = MACS[settings["mac"]].cycle(len(nodes))
    wait = airtime * (cycle or 2)
    wait += (settings["ack_time"] + layout.groups["rest"].max()) / SECOND
    wait += settings["backoff"] / SECOND * (64 if settings["collides"] and not cycle else 0)
    if settings["tree"] and layout.groups["awake"].min() < settings["wake_interval"]:
        wait += settings["wake_interval"] / SECOND
    gathering = (settings["symbols"] - 1) * layout.groups["period"].max() / SECOND
    latency = min(hops * tries * wait + gathering, 1e8)
    origins = (np.ones_like(audible) if settings["tree"] else audible + 1e-300) * own[:, None]
    mixes = np.array(
        [np.bincount(nodes["group"], received) / received.sum() for received in origins.T]
    )
    return Forecast(np.where(hopeless, 0, shares)[:, None] * mixes, float(latency))


def _clear_share(settings: Records, load: float) -> float:
    """The share of packets that get past the other traffic, once retries have added to it."""
    tries, attempts, clear = int(settings["retries"]) + 1, 1.0, 1.0
    for _ in range(100):
        busy = load * attempts
        once = max(MACS[settings["mac"]].success(settings, busy), 1e-13)
        once = max(once, (settings["capture"] < 1e100) / (1 + busy) ** 2)
        clear = 1 - (1 - once) ** tries
        attempts, before = clear / once, attempts
        if attempts == before:
            break
    return clear


def _carried(layout: Layout, own: Floats) -> tuple[Floats, float]:
    """Packets a second through each node, and the mean number of hops."""
    carried = own.copy()
    if layout.settings["tree"][0]:
        parents, rates = layout.nodes["parent"].tolist(), own.tolist()
        for sensor in np.argsort(-layout.nodes["cost"]).tolist():
            if parents[sensor] >= 0:
                rates[parents[sensor]] += rates[sensor]
        carried = np.array(rates)
    return carried, float(carried.sum() / own.sum())


def _check_routes(layout: Layout, audible: Floats) -> None:
    registry, tree = layout.geometry.model.registry, layout.settings["tree"][0]
    stranded = np.flatnonzero(layout.nodes["parent"] == NOBODY if tree else audible < 0.01)
    if len(stranded):
        x, y = layout.geometry.positions[stranded[0]]
        others = f", nor have {len(stranded) - 1:,} others" * (len(stranded) > 1)
        remedy = "add sensors between" if tree else 'set network.routing = "tree"'
        raise InputError(
            f"sensor {registry.id_of(stranded[0])} at ({x:.4g}, {y:.4g}) has no route to the "
            f"legitimate centre{others}: the radio reaches {layout.geometry.range:.4g} m before "
            f"shadowing. Move them closer, raise the radio's tx_dbm, or {remedy}"
        )


def _check_airtime(layout: Layout, own: Floats, carried: Floats) -> None:
    registry, settings = layout.geometry.model.registry, layout.settings[0]
    airtime, busiest = settings["airtime"] / SECOND, int(carried.argmax())
    rests = layout.groups["rest"][layout.nodes["group"]] / SECOND
    if (shares := own * (airtime + rests)).max() > 1 + 1e-9:
        sensor = int(shares.argmax())
        rest = f" and its rest of {rests[sensor]:.4g} s (airtime_share)" * bool(rests[sensor])
        raise InputError(
            f"the airtime of {airtime:.4g} s{rest} is longer than the period of "
            f"{1 / own[sensor]:.4g} s between the packets of {registry.id_of(sensor)}; "
            "lengthen the period, or raise network.symbols_per_packet"
        )
    if (cycle := MACS[settings["mac"]].cycle(len(own))) * airtime * carried[busiest] > 1 + 1e-9:
        raise InputError(
            f"the TDMA frame does not fit: {cycle:,} slots take {cycle * airtime:.4g} s, but "
            f"{registry.id_of(busiest)} has a packet to send every {1 / carried[busiest]:.4g} "
            "s; lengthen the period, or shorten the airtime"
        )
