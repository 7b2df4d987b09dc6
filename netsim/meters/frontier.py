"""What each encoder of a home's total gives away, and what it is good for."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from netsim.estimates import Estimate
from netsim.io.files import File
from netsim.io.text import text_table
from netsim.quantizers.files import save
from netsim.quantizers.quantizer import Quantizer

LLOYD_MAX, NOISE, FLOOR, TABLE, APPLIANCE = "Lloyd-Max", "noise", "floor", "table", "appliance"


@dataclass(frozen=True)
class FrontierPoint:
    """An encoder that was designed on the first half, with its figures on the second."""

    family: str
    setting: float | None
    """A floor or a noise's deviation; a table's share of the leakage; an appliance's budget."""
    quantizer: Quantizer
    auc: Estimate

    @property
    def leakage(self) -> float:
        """Bits in one symbol about what is hidden."""
        return self.quantizer.report.leakage

    @property
    def sdr_db(self) -> float:
        """The signal-to-distortion ratio of what is reported."""
        return self.quantizer.report.sdr_db or 0.0

    @property
    def name(self) -> str:
        """Its family and setting."""
        return self.family if self.setting is None else f"{self.family} {self.setting:.4g}"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints of it."""
        figures = {"leakage": self.leakage, "sdr_db": self.sdr_db, "auc": self.auc.model_dump()}
        return {"family": self.family, "setting": self.setting} | figures


@dataclass(frozen=True)
class Frontier:
    """The answer of `netsim meters hide`: the encoders that were tried, and the chosen one."""

    report: Literal["total", "appliance"]
    on_above: float
    run: int
    slots: int
    """Those with both readings and no outage; the later half is held out."""
    unusable: int
    before: FrontierPoint
    after: FrontierPoint
    """Chosen on the first half alone."""
    one_symbol: FrontierPoint
    """What would be chosen if the classifier were ignored."""
    points: list[FrontierPoint]
    budget: float
    auc_wanted: float | None

    def noise_sdr_db(self, point: FrontierPoint) -> float | None:
        """What added noise keeps at the point's leakage, between the nearest two tried."""
        noisy = sorted((p.leakage, p.sdr_db) for p in self.points if p.family in (NOISE, LLOYD_MAX))
        if not noisy[0][0] <= point.leakage <= noisy[-1][0] or len(noisy) < 2:
            return None
        return float(np.interp(point.leakage, *np.transpose(noisy)))

    @property
    def best_at_auc(self) -> FrontierPoint | None:
        """With hindsight: the best of the points whose held-out AUC is as low as was asked."""
        low = [p for p in self.points if self.auc_wanted and p.auc.value <= self.auc_wanted]
        return max(low, key=lambda point: point.sdr_db, default=None)

    def save(self, path: File, force: bool = False) -> None:
        """The chosen encoder, as an ordinary quantizer file."""
        save(self.after.quantizer, path, force)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints of it."""
        plain = ("report", "on_above", "run", "slots", "unusable", "budget")
        points = {n: getattr(self, n) for n in ("before", "after", "one_symbol", "best_at_auc")}
        return (
            {name: getattr(self, name) for name in plain}
            | {
                n: p and p.to_dict() | {"noise_sdr_db": self.noise_sdr_db(p)}
                for n, p in points.items()
            }
            | {"frontier": [point.to_dict() for point in self.points]}
        )

    def _described(self, point: FrontierPoint) -> str:
        noise = self.noise_sdr_db(point)
        return (
            f"{point.sdr_db:.2f} dB, leaking {point.leakage:.4f} bit"
            + ("" if noise is None else f" (added noise at that leakage: {noise:.2f} dB)")
            + f", which is over the budget of {self.budget:.4f}" * (point.leakage > self.budget)
        )

    def __str__(self) -> str:
        secret = "the appliance being on" if self.report == "total" else "the total"
        lines = [
            f"From {self.run} successive symbols, a classifier tells when the appliance is on with",
            *(
                f"  {when:7} AUC {p.auc.value:.3f} ({p.auc.low:.3f}-{p.auc.high:.3f})  {p.name}"
                for when, p in (("before:", self.before), ("after:", self.after))
            ),
            f"The {self.report} is reported at {self._described(self.after)}.",
        ]
        if self.auc_wanted and self.after.auc.value > self.auc_wanted:
            lines.append(f"The later half misses the aim of an AUC of {self.auc_wanted:g}.")
        if self.one_symbol is not self.after:
            lines += [
                f"Heeding only one symbol's leakage, {self.one_symbol.name} leaves the AUC at "
                f"{self.one_symbol.auc.value:.3f}:",
                f"  {self._described(self.one_symbol)}.",
            ]
        if best := self.best_at_auc:
            lines.append(
                f"With hindsight, the best at an AUC of {self.auc_wanted:g} or less is "
                f"{best.sdr_db:.2f} dB ({best.name})."
            )
        rows = (
            [
                p.name + " (chosen)" * (p is self.after),
                f"{p.leakage:.4f}",
                f"{p.sdr_db:.2f}",
                f"{p.auc.value:.3f}",
            ]
            for p in self.points
        )
        lines += [
            text_table(["encoder", "leakage", "SDR, dB", "AUC"], rows),
            f"Leakage is in bits for one symbol, about {secret}.",
            f"All figures are from the later half of {self.slots:,} readings; {self.unusable:,} "
            f"gaps and outages are left out. On is above {self.on_above:g}.",
        ]
        return "\n".join(lines)
