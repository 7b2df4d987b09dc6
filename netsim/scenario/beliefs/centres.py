"""What each centre really receives, what it believes, and so what its test is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.fixed import calibrate_fixed
from agents.calibration.tables import learn
from agents.calibration.thresholds import Calibration, calibrate, calibrate_cusum
from agents.centre import RULES, CentreSpec, Learning, Memory
from agents.fusion import ones_of
from agents.learning import episode_length, learning_for
from agents.memory.contexts import CONTEXTS
from agents.sensor import SensorDesign
from agents.sequential import llr_table, wald_thresholds
from agents.side_information import CELLS, cell_pmf, directions
from netsim.errors import InputError
from netsim.scenario.beliefs import ciphers
from netsim.scenario.beliefs.memory import Heard, beliefs, calibrated, tolerance_of, traffic_of
from netsim.scenario.centres import Bounds, Centre
from netsim.scenario.registry import SensorRegistry
from netsim.scenario.schema import Scenario
from netsim.scenario.sources import Correlated

MAX_TABLE_CELLS = 2e7
_DEFAULT_HISTORY = 10
_INEXACT = 1.5
"""A learnt model is not exact, so it takes more evidence to name a meter."""


@dataclass(frozen=True)
class CentreModel:
    """One centre's test. Pmfs are [group, hypothesis, observation].

    An observation is a symbol, with its cell of side information.
    """

    name: str
    settings: Centre
    belief: Floats
    truth: Floats
    llrs: Ints
    """Its log-likelihood ratios in fixed point, [group, observation]."""
    view: Floats | None
    """Given the symbol sent, the pmf of the symbol received or of the cell of side information:
    [group, hypothesis, symbol, outcome]. None if every centre observes just what is sent."""
    calibration: Calibration
    bounds: tuple[float, float]
    directions: dict[int, Floats] = field(default_factory=dict)
    """For each correlated group, what it projects its side readings on: [symbol, dimension]."""
    traffic: tuple[Heard | None, ...] = ()
    """Each group's, if any has memory."""
    memory: Memory | None = None
    screens: bool = False
    """Whether it screens its meters in simulation."""
    learning: Learning | None = None

    @property
    def history(self) -> int:
        """How many decisions it has overheard before a simulated trial."""
        given = self.settings.history
        return (
            _DEFAULT_HISTORY if given is None and self.settings.kind == "learning" else given or 0
        )

    @property
    def outcomes(self) -> int:
        """Of how many of those decisions it knows the truth."""
        given = self.settings.outcomes
        return (self.history + 1) // 2 if given is None else given

    @property
    def sequential(self) -> bool:
        """Whether it is a `SequentialTest`, which the compiled engines can run."""
        return RULES[self.settings.rule] == RULES["sprt"]

    @property
    def steps(self) -> tuple[Ints, Floats]:
        """Its steps [group, step], and roughly their pmf [group, hypothesis, step]."""
        if self.learning:  # at best, those of the truth
            return llr_table(self.truth), self.truth
        if not self.traffic:
            return self.llrs, self.truth
        pmf = np.repeat(self.truth[:, :, None], CONTEXTS, axis=2) / CONTEXTS
        for group, heard in enumerate(self.traffic):
            if heard:
                pmf[group, ..., : heard.real.levels] = learn(heard.real).joint
        llrs = llr_table(self.memory.pmf.swapaxes(1, 2)) if self.memory else self.llrs[:, None]
        llrs = np.broadcast_to(llrs, pmf[:, 0].shape)
        return llrs.reshape(len(pmf), -1), pmf.reshape(len(pmf), 2, -1)

    def notes(self) -> Iterator[str]:
        """What a reader must know about its thresholds."""
        if self.calibration.note:
            yield f"{self.name} {self.calibration.note}"
        if self.settings.kind == "mismatched" and self.calibration.method in (
            "exact",
            "simulated",
            "replayed",
            "cautious",
            "safe",
        ):
            yield (
                f"{self.name} is calibrated on the true distribution of what it receives: "
                "for an eavesdropper, a best case, since it could not know that."
            )

    @cached_property
    def spec(self) -> CentreSpec:
        """What the centre itself is told in a simulation."""
        thresholds = self.calibration.lower, self.calibration.upper
        rule, how = self.settings.rule, (self.learning, self.settings.samples)
        return CentreSpec(
            *(rule, self.belief, self.llrs, thresholds, self.bounds, *how, self.directions),
            memory=self.memory,
            leniency=self._leniency if self.screens else None,
        )

    @property
    def live_spec(self) -> CentreSpec:
        """What it is told live, where a matched centre screens its meters and checks its model."""
        if self.settings.kind != "matched":
            return self.spec
        leniency = None if self.settings.screening is False else self._leniency
        tolerance = tolerance_of(self.traffic, ones_of(self.spec), bool(self.memory))
        return replace(self.spec, leniency=leniency, tolerance=tolerance)

    @property
    def _leniency(self) -> float:
        return round(_INEXACT * self.calibration.spread, 2) if self.traffic else 1.0


def build_centres(
    scenario: Scenario, sensors: tuple[SensorDesign, ...], *, deciding: bool = True
) -> tuple[CentreModel, ...]:
    """What each centre receives and believes and, if they are `deciding`, its thresholds."""
    wire = _stacked([sensor.wire_pmf for sensor in sensors])
    public = _stacked([sensor.public_pmf for sensor in sensors])
    errors = {n: scenario.network.seen_by(c.link).bit_error for n, c in scenario.centres.items()}
    sided = any(isinstance(group.source, Correlated) for group in scenario.sensors)
    if sided and any(errors.values()):
        raise InputError("bit_error cannot be combined with a correlated source; use flips")
    ciphered = any(group.cipher for group in scenario.sensors)
    if sided and ciphered:
        raise InputError("a cipher cannot be combined with a correlated source; use flips")
    # With memory there is no room for the gains' cells, so an eavesdropper deciphers outright.
    soft = not any(sensor.process for sensor in sensors) and any(
        ciphers.weighs_gains(scenario, group, centre)
        for group in scenario.sensors
        for centre in scenario.centres.values()
    )
    outcomes = max(CELLS * sided, wire.shape[2] * (CELLS if soft else 1))
    if wire.size * outcomes * len(errors) > MAX_TABLE_CELLS:
        raise InputError("there are too many groups and centres for this many symbols")
    centres, bounds = [], (scenario.test.alpha, scenario.test.beta)
    for name, centre in scenario.centres.items():
        aware = centre.kind in ("matched", "informed")
        truth, naive, view = wire, public, None
        along: dict[int, Floats] = {}
        if sided:
            view, believed, along = _side_views(scenario, sensors, centre, aware)
            truth = (wire[..., None] * view).reshape(len(wire), 2, -1)
            naive = (public[..., None] * believed).reshape(truth.shape)
        elif ciphered or any(errors.values()):
            matrices = _receptions(scenario, sensors, centre, soft)
            truth, view = wire @ matrices, np.stack([matrices] * 2, axis=1)
            if soft:
                naive = np.repeat(public / CELLS, CELLS, axis=2)
                along = dict.fromkeys(range(len(sensors)), np.ones((wire.shape[2], 1)))
        belief = truth if aware else naive
        traffic, memory = traffic_of(scenario, sensors, centre), None
        if any(traffic):
            if sided:
                raise InputError("a correlated source cannot be combined with one that has memory")
            if wire.size * CONTEXTS * len(errors) > MAX_TABLE_CELLS:
                raise InputError("there are too many groups and centres for sources with memory")
            if deciding:
                belief, memory = beliefs(traffic, belief)
        llrs, received = llr_table(belief), _groups_heard(scenario, centre).tolist()
        plain = [group for group in received if not traffic[group]]
        remembered = [heard for group in received if (heard := traffic[group])]
        steps, pmf = llrs[plain], truth[plain]
        if soft and not any(ciphers.weighs_gains(scenario, g, centre) for g in scenario.sensors):
            # Its cells say nothing, and without them it may be calibrated exactly.
            steps, pmf = steps[:, ::CELLS].copy(), CELLS * pmf[..., ::CELLS]
        calibration = Calibration(*wald_thresholds(*bounds), "wald")
        if deciding:
            calibration = _thresholds(centre, scenario.test, steps, pmf, remembered)
        faulty_stream = bool(scenario.monitor and scenario.garbles and centre.kind == "matched")
        centres.append(
            CentreModel(
                *(name, centre, belief, truth, llrs, view, calibration, bounds, along),
                traffic=tuple(traffic) if any(traffic) else (),
                memory=memory if centre.memory and centre.kind != "learning" else None,
                screens=faulty_stream if centre.screening is None else centre.screening,
                learning=_learning(scenario, wire) if centre.kind == "learning" else None,
            )
        )
    return tuple(centres)


def _learning(scenario: Scenario, wire: Floats) -> Learning:
    test, groups = scenario.test, scenario.sensors
    rate, period = sum(g.count / g.period for g in groups), max(g.period for g in groups)
    return learning_for(episode_length(wire, test.alpha, test.beta), rate, period, test.prior_h1)


def _receptions(
    scenario: Scenario, sensors: tuple[SensorDesign, ...], centre: Centre, soft: bool
) -> Floats:
    """[group, symbol sent, observation]"""
    width = max(sensor.levels for sensor in sensors)
    matrices = np.zeros((len(sensors), width, width, CELLS if soft else 1))
    for matrix, group, sensor in zip(matrices, scenario.sensors, sensors, strict=True):
        own = (ciphers.with_gains if soft else ciphers.reception)(
            scenario, group, centre, sensor.levels
        )
        matrix[: sensor.levels, : sensor.levels] = own.reshape(sensor.levels, sensor.levels, -1)
    return matrices.reshape(len(sensors), width, -1)


def _groups_heard(scenario: Scenario, centre: Centre) -> Ints:
    """A tapped sensor sends only its own reports, unless it relays."""
    ends = np.cumsum([group.count for group in scenario.sensors])
    if centre.taps is None or scenario.network.routing == "tree":
        return np.arange(len(ends))
    registry = SensorRegistry(group.members for group in scenario.sensors)
    tapped = [registry.numbers(name).start for name in centre.taps]
    return np.unique(np.searchsorted(ends, tapped, side="right"))


def _stacked(pmf: list[Floats]) -> Floats:
    """The groups' probabilities as one array, padded with symbols that never occur."""
    stack = np.zeros((len(pmf), 2, max(each.shape[1] for each in pmf)))
    for row, each in zip(stack, pmf, strict=True):
        row[:, : each.shape[1]] = each
    return stack


def _side_views(
    scenario: Scenario, sensors: tuple[SensorDesign, ...], centre: Centre, aware: bool
) -> tuple[Floats, Floats, dict[int, Floats]]:
    """The pmf of a centre's cells as it is, and as it would be with the public design."""
    levels = max(sensor.levels for sensor in sensors)
    real, public = np.full((2, len(sensors), 2, levels, CELLS), 1 / CELLS)
    found = {}
    for index, (group, sensor) in enumerate(zip(scenario.sensors, sensors, strict=True)):
        if isinstance(group.source, Correlated):
            rho = group.source.rho_y if centre.kind == "matched" else group.source.rho_z
            true_design = sensor.surveys[0], sensor.flips
            public_design = sensor.surveys[1], np.eye(sensor.levels)
            along = found[index] = directions(*(true_design if aware else public_design))
            real[index, :, : sensor.levels] = cell_pmf(*true_design, along, rho)
            if not aware:
                public[index, :, : sensor.levels] = cell_pmf(*public_design, along, rho)
    return real, public, found


def _thresholds(
    centre: Centre, bounds: Bounds, llrs: Ints, truth: Floats, remembered: Sequence[Heard] = ()
) -> Calibration:
    """For independent groups with these LLRs and pmfs, and for those with memory."""
    given, alpha, beta = centre.thresholds, bounds.alpha, bounds.beta
    if isinstance(given, tuple):
        return Calibration(*given, "explicit")
    if isinstance(given, float):
        return Calibration(given if centre.samples else 0, given, "explicit")
    if remembered and given != "wald":
        safe = centre.model_copy(update={"thresholds": "safe"})
        others = _thresholds(safe, bounds, llrs, truth) if len(llrs) else None
        return calibrated(remembered, others, centre, (alpha, beta))
    if centre.samples:
        return calibrate_fixed(llrs, truth, centre.samples, alpha)
    if centre.rule == "cusum":
        if given == "wald":
            return Calibration(0, -math.log(alpha), "wald")
        return calibrate_cusum(llrs, truth, alpha, only_safe=given == "safe")
    if given == "wald":
        return Calibration(*wald_thresholds(alpha, beta), "wald")
    if centre.kind == "learning":
        note = "has the thresholds of an informed centre, so it may break the bounds as it learns."
        informed = calibrate(llr_table(truth), truth, alpha, beta, only_safe=given == "safe")
        return replace(informed, method="borrowed", note=note)
    return calibrate(llrs, truth, alpha, beta, only_safe=given == "safe")
