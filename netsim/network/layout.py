"""A scenario's network before any trial: its settings as records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agents.arrays import Floats, Ints, Records, records_of
from agents.rng import threshold_of
from netsim.clock import NEVER, SECOND, nanoseconds
from netsim.errors import InputError
from netsim.network import heap, state
from netsim.network.links import LinkSpec
from netsim.network.mac import MACS, NAMES
from netsim.network.overheads import frame_of, rest_after
from netsim.network.radio import curves, ieee802154, lorawan, tables
from netsim.network.radio.air import Air, with_longer_log
from netsim.network.radio.senders import Senders
from netsim.network.routing import grow_tree
from netsim.network.shortlist import new_shortlist
from netsim.network.state import INVERTED, LYING, NOBODY, SINK, Net, Routes
from netsim.network.topology import Geometry
from netsim.scenario.model import Model
from netsim.scenario.network import Network
from netsim.scenario.radio.kinds import Ieee802154, Lora
from netsim.scenario.sensors import NodeGroup

MAX_PACKETS = 2e7
_TRACE_ROWS_AT_ONCE = 1 << 15
_NO_CAPTURE = 1e200
_IN_RANGE = 0.01
"""A sensor is out of range if fewer of its lone frames than this would arrive."""


@dataclass(frozen=True)
class Layout:
    """A network's tables, from which each driver makes state of its own."""

    geometry: Geometry
    settings: Records
    groups: Records
    nodes: Records
    receivers: Records
    squares: int
    routes: Routes
    senders: Senders | None
    """With `air`, None on a textbook medium."""
    air: Air | None

    @property
    def units_in_joule(self) -> float:
        """How many of the counted units of energy make a joule."""
        return float(self.settings["units_in_joule"][0])

    @property
    def airtimes(self) -> Ints:
        """Of each node's first tries."""
        return _first_tries(self.nodes)

    @property
    def rests(self) -> Ints:
        """After each of a node's frames, by its `airtime_share`."""
        by_group = self.groups["rest"][self.nodes["group"]]
        return np.asarray(self.senders.each("rest") if self.senders else by_group)

    @cached_property
    def audible(self) -> Floats:
        """[sensor, centre]: roughly the share of lone frames that its best gateway would get."""
        geometry = self.geometry
        gains = geometry.gains * _margins(self.senders, geometry)[:, None]
        if geometry.fading:
            with np.errstate(divide="ignore", over="ignore"):
                shares = np.exp(-1 / gains)
        elif self.senders and isinstance(geometry.radio, Ieee802154):
            shares = curves.survival(gains, self.airtimes[:, None])
        else:
            shares = gains >= 1
        return geometry.at_best_gateways(shares * geometry.deliveries)

    @property
    def out_of_range(self) -> Ints:
        """The sensors that start with no route to the legitimate centre."""
        if self.settings["tree"][0]:
            return np.flatnonzero(self.nodes["parent"] == NOBODY)
        return np.flatnonzero(self.audible[:, self.geometry.model.reference] < _IN_RANGE)

    def reach(self, sensor: int) -> float:
        """The metres at which a sensor's mean power falls to its sensitivity."""
        loss, margin = self.geometry.path_loss, _margins(self.senders, self.geometry)[sensor]
        return float(self.geometry.range * margin ** (1 / loss.exponent if loss else 0))

    @property
    def spreading_factors(self) -> Ints | None:
        """Each node's, under LoRa."""
        lora = self.senders and isinstance(self.geometry.radio, Lora)
        return self.senders.each("factor") + 7 if lora and self.senders else None

    def size_energy_for(self, seconds: float) -> None:
        """Count energy in nanojoules, or in whatever larger unit keeps its sums within 62 bits."""
        watts = max(self.groups[name].max() for name in ("tx_watts", "rx_watts", "idle_watts"))
        most = watts * seconds * max(len(self.nodes), 1e4)
        self.settings["units_in_joule"] = min(1e9, 4e18 / max(most, 1))

    def new_net(self, tracing: bool = False) -> Net:
        """State of its own for one driver."""
        paths = np.zeros((len(self.nodes), len(self.receivers)), state.PATH)
        paths["gain"] = 0 if self.air else self.geometry.gains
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
            outbox=np.empty(len(self.receivers) + 16, heap.ROW),
            shortlist=new_shortlist(len(self.nodes)),
            counts=np.zeros(len(state.COUNTS), np.int64),
            latencies=np.zeros(state.LATENCY_BINS, np.int64),
            trace=np.empty((_TRACE_ROWS_AT_ONCE * tracing, len(state.TRACE_COLUMNS)), np.int64),
            routes=routes._replace(orphans=routes.orphans.copy(), heap=np.empty_like(routes.heap)),
            air=self.air and tables.own_copy(self.air),
        )

    def moved(self, net: Net, geometry: Geometry) -> Net:
        """A driver's state, with its nodes and gateways elsewhere."""
        net.nodes["x"], net.nodes["y"] = geometry.positions.T
        net.paths["gain"] = 0 if self.air else geometry.gains
        air = net.air and tables.placed(net.air, geometry)
        return net._replace(routes=geometry.routes(_margins(self.senders, geometry)), air=air)


def _margins(senders: Senders | None, geometry: Geometry) -> Floats:
    return senders.margins if senders else np.ones(len(geometry.names))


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
    if progress["cramped"]:
        net, progress["cramped"] = net._replace(air=with_longer_log(net.air)), 0
    return net


def doubled(rows: Records) -> Records:
    """The same rows, with as much room again."""
    return np.concatenate([rows, np.empty_like(rows)])


def lay_out(model: Model, name_offsets: Ints, links: tuple[LinkSpec, ...]) -> Layout:
    """A model's network, with its nodes placed and routed."""
    scenario = model.scenario
    group_of = np.repeat(np.arange(len(name_offsets)), np.diff(model.registry.firsts))
    geometry = Geometry.of(model, name_offsets[group_of] + np.arange(len(group_of)))
    senders = Senders.of(geometry) if scenario.network.radio else None
    nodes, routes = _nodes(model, group_of), geometry.routes(_margins(senders, geometry))
    nodes["x"], nodes["y"] = geometry.positions.T
    nodes["cell"], columns, squares = geometry.grid()
    if senders:
        nodes["airtime"], nodes["pilot"] = senders.each("airtime"), senders.each("pilot")
    else:
        frames = np.array([frame_of(model, group, geometry.radio) for group in model.groups])
        _, nodes["airtime"], nodes["pilot"] = frames[group_of].T
    settings = _settings(geometry, nodes, columns)
    if settings["tree"][0]:
        grow_tree(nodes, routes, NOBODY)
    distinct = {id(group): group for group in model.groups}  # all homes share one
    hardware = {key: _hardware(g, geometry) for key, g in distinct.items()}
    groups = [
        hardware[id(group)] | {"name_offset": offset, "levels": known.levels}
        for group, offset, known in zip(
            model.groups, name_offsets, model.registry.groups, strict=True
        )
    ]
    pairs = zip(links, scenario.centres.items(), strict=True)
    receivers = [
        _receiver(link, name, scenario.network.seen_by(c.link)) for link, (name, c) in pairs
    ]
    records = records_of(state.GROUP, groups), nodes, records_of(state.RECEIVER, receivers)
    air = tables.air_of(geometry, senders) if senders else None
    return Layout(geometry, settings, *records, squares, routes, senders, air)


def _first_tries(nodes: Records) -> Ints:
    return np.asarray(nodes["airtime"] + 2 * nodes["pilot"])


def _settings(geometry: Geometry, nodes: Records, grid_columns: int) -> Records:
    model, network = geometry.model, geometry.scenario.network
    airtime = slot = int(_first_tries(nodes).max())
    seconds, turnaround, queue = network.airtime or airtime / SECOND, 0, NEVER
    if isinstance(network.radio, Ieee802154):
        # A lock remembers one earlier frame, so an `airtime` of the user's may shorten this.
        turnaround = min(ieee802154.TURNAROUND, int(nodes["airtime"].min()))
        relays = turnaround * (network.routing == "tree")
        slot += ieee802154.ACK_WAIT if network.retries else relays
    elif network.radio:
        queue = lorawan.QUEUE
    number = NAMES.index(network.mac_name)
    backoff = max(1, nanoseconds(network.backoff or MACS[number].backoff_unit(network, seconds)))
    capture = 10 ** (network.capture_db / 10) if network.capture_db else _NO_CAPTURE
    exponent = network.path_loss.exponent if network.path_loss and network.capture_db else 2
    row = {
        "mac": number,
        "collides": network.collides,
        "senses": MACS[number].senses,
        "airtime": airtime,
        "slot": slot,
        "turnaround": turnaround,
        "backoff": backoff,
        "cca": backoff * 2 // 5,  # 8 of a period's 20 symbols
        "stays_awake": bool(network.radio),
        "min_be": network.macMinBE,
        "max_be": network.macMaxBE,
        "max_backoffs": network.macMaxCSMABackoffs,
        "batteries": any(group.battery for group in model.groups),
        "retries": network.retries,
        "ack_loss_threshold": threshold_of(network.ack_loss),
        "queue": queue if network.queue is None else network.queue,
        "symbols": network.symbols_per_packet,
        "levels": model.levels,
        "reference": model.reference,
        "wake_interval": nanoseconds(network.wake_interval),
        "tree": network.routing == "tree",
        "fading": geometry.fading,
        "grid_columns": grid_columns,
        "capture": 1 if network.radio else capture,
        "capture_squared_distances": capture ** (2 / exponent),
        "squared_range": geometry.range**2,
    }
    return records_of(state.SETTINGS, [row])


def _hardware(group: NodeGroup, geometry: Geometry) -> dict[str, Any]:
    network, radio = geometry.scenario.network, geometry.radio.used_by(group.radio)
    relays = network.routing == "tree"
    share = float(relays) if group.listen_share is None else group.listen_share
    awake, waking = share * network.wake_interval, radio.wake_seconds * bool(network.radio)
    if network.radio and relays and share < 1 and awake < radio.detection_seconds * (1 - 1e-9):
        raise InputError(
            f"{group.name}: a listen_share of {share:g} keeps a relay awake for {awake:.3g} s of "
            f"each wake_interval, but {radio.kind} needs {radio.detection_seconds:.3g} s to notice "
            "a frame; raise either"
        )
    frame = frame_of(geometry.model, group, radio)
    listening = min(share + waking / network.wake_interval, 1) if share else 0
    return {
        "period": nanoseconds(group.period),
        "poisson": group.arrivals == "poisson",
        "mean_life": nanoseconds(group.mean_life or 0),
        "awake": nanoseconds(awake),
        "waking": nanoseconds(waking) * (listening < 1),
        "rest": rest_after(frame.airtime + frame.pilot, group.airtime_share),
        "drift": group.drift_ppm / 1e6,
        "battery": group.battery or np.inf,
        "idle_watts": listening * radio.rx_watts + (1 - listening) * radio.sleep_watts,
        "tx_watts": radio.sending_watts,
        "rx_watts": radio.rx_watts,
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
