"""A scenario's network before any trial: its settings as records, and its first routes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.arrays import Floats, Ints
from agents.streams import cut_of
from netsim.clock import NEVER, nanoseconds
from netsim.errors import InputError
from netsim.network import state
from netsim.network.geometry import Geometry
from netsim.network.links import Link
from netsim.network.mac import MACS, NAMES
from netsim.network.routing import grow_tree
from netsim.network.state import INVERTED, NOBODY, SINK, Net, Records, Routes
from netsim.scenario.model import Model
from netsim.scenario.network import Network
from netsim.scenario.sensors import NodeGroup

MAX_PACKETS = 2e7
MAX_TRACE_ROWS = 2e7
MAX_PATHS = 5e7
_NO_CAPTURE = 1e200


@dataclass(frozen=True)
class Layout:
    geometry: Geometry
    settings: Records
    groups: Records
    nodes: Records
    ears: Records
    gains: Floats
    """[sensor, centre]"""
    squares: int
    routes: Routes

    @property
    def units_in_joule(self) -> float:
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
            ears=self.ears.copy(),
            paths=paths,
            cells=np.empty(self.squares, np.int64),
            packets=np.empty(room, state.PACKET),
            reports=np.empty((room, self.settings["symbols"][0], 4), np.int64),
            progress=np.zeros(1, state.PROGRESS),
            outbox=np.empty((len(self.ears) + 8, 3), np.int64),
            counts=np.zeros(len(state.COUNTS), np.int64),
            latencies=np.zeros(state.LATENCY_BINS, np.int64),
            trace=np.empty((1024 * tracing, len(state.TRACE_COLUMNS)), np.int64),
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
    if progress["traced"] == len(net.trace) > 0:
        if len(net.trace) > MAX_TRACE_ROWS:
            raise InputError(f"a trace holds {MAX_TRACE_ROWS:g} frames at most; run for less time")
        net = net._replace(trace=doubled(net.trace))
    return net


def doubled(rows: Records) -> Records:
    return np.concatenate([rows, np.empty_like(rows)])


def lay_out(model: Model, name_offsets: Ints, links: tuple[Link, ...]) -> Layout:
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
    ears = [_ear(link, name, scenario.network.seen_by(c.link)) for link, (name, c) in pairs]
    tables = _records(state.GROUP, groups), nodes, _records(state.EAR, ears)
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
        "ack_loss_cut": cut_of(network.ack_loss),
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


def _ear(link: Link, name: str, network: Network) -> dict[str, Any]:
    after_loss = after_success = network.loss
    if network.burst and 0 < network.loss < 1:
        after_loss = 1 - 1 / network.burst
        after_success = network.loss / (1 - network.loss) / network.burst
        if after_success > 1 + 1e-12:
            raise InputError(
                f"the link to {name}: a loss of {network.loss:g} needs a burst of at least "
                f"{network.loss / (1 - network.loss):.3g}"
            )
    cuts = {"cut_after_loss": cut_of(after_loss), "cut_after_success": cut_of(after_success)}
    return link._asdict() | cuts


def _nodes(model: Model, group_of: Ints) -> Records:
    nodes = np.zeros(len(group_of), state.NODE)
    nodes["group"], nodes["parent"] = group_of, SINK
    nodes["fails_at"] = nodes["dead_at"] = nodes["fault_at"] = NEVER
    nodes["filling"] = nodes["current"] = NOBODY
    first = 0
    for group in model.scenario.sensors:
        members, first = nodes[first : first + group.count], first + group.count
        for fault in group.faults:
            chosen = slice(None) if fault.sensors is None else list(fault.sensors)
            if fault.kind == "dead":
                earlier = members["fails_at"][chosen]
                members["fails_at"][chosen] = np.minimum(earlier, nanoseconds(fault.at))
            else:
                members["fault_at"][chosen] = nanoseconds(fault.at)
                members["fault_symbol"][chosen] = (
                    fault.symbol if fault.kind == "stuck" else INVERTED
                )
    return nodes
