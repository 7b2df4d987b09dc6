"""Who wins the race, at which points, and what errors the speed costs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from netsim.estimates import Estimate, percent_text
from netsim.results.figures import FigureGrid
from netsim.results.frames import Axis
from netsim.results.trends import listed, reach, span

_MOST_LISTED, _LONGEST_LIST, _LONGEST_RULE = 4, 50, 100


@dataclass(frozen=True)
class Races:
    """The legitimate centre against each of the foremost rivals."""

    grid: FigureGrid
    where: Callable[[Sequence[int]], str] = lambda _: ""
    """A few points in words."""

    def winners(self) -> Iterator[str]:
        """A sentence for each rival, and one for each centre that breaks its error bounds."""
        grid, voided = self.grid, set[str]()
        for rival in grid.foremost[1:]:
            if firsts := grid.estimates(self._figure, rival):
                quicker = self._quicker(rival)
                wins = {c: sorted(set(points) - grid.broken(c)) for c, points in quicker.items()}
                quicker[rival] = [p for p, first in firsts.items() if reach(first)[0] > 0.5]
                voided |= {
                    c for c, points in quicker.items() if grid.broken(c).intersection(points)
                }
                yield self._race(rival, wins[rival], wins[grid.centres[0]])
        for centre in grid.foremost:
            if broken := grid.broken(centre):
                errors = grid.by_point("error", centre)
                worst, truth = max((e, h) for p in broken for h, e in enumerate(errors[p]))
                wrong = f"{'up to ' * (len(broken) > 1)}{percent_text(worst)} of H{truth} trials"
                void = f", so its speed {'there ' * (len(errors) > 1)}is no win"
                yield (
                    f"{centre} breaks its error bounds{self._place(sorted(broken), errors)}, "
                    f"being wrong in {wrong}{void * (centre in voided)}."
                )

    def errors(self) -> Iterator[str]:
        """Samples and seconds stand beside the errors that they bought."""
        grid, by_limit, silences = self.grid, dict[str, list[str]](), []
        for centre in grid.foremost:
            undecided = grid.by_point("undecided", centre)
            silent = {point for point, shares in undecided.items() if min(shares) == 1}
            highs = grid.by_point("error_high", centre)
            limits = [max(each) for point, each in highs.items() if point not in silent]
            if limits and not grid.broken(centre):
                by_limit.setdefault(percent_text(max(limits)), []).append(centre)
            if silent:
                silences.append((centre, self._place(sorted(silent), undecided)))
        if by_limit:
            parts = [f"{limit} for {listed(names)}" for limit, names in by_limit.items()]
            yield f"The upper 95% confidence limit on errors is {listed(parts)}."
        for place in dict.fromkeys(place for _, place in silences):
            names = [centre for centre, own in silences if own == place]
            yield f"{listed(names)} decide{'s' * (len(names) == 1)} nothing{place}."
        yield from self._undecided()

    def _undecided(self) -> Iterator[str]:
        grid = self.grid
        shares = {
            centre: max(
                (max(e) for e in grid.by_point("undecided", centre).values() if min(e) < 1),
                default=0,
            )
            for centre in grid.foremost
        }
        if stalled := [centre for centre, share in shares.items() if share]:
            verb, whose = ("are", "their") if stalled[1:] else ("is", "its")
            often = f"undecided in up to {percent_text(max(shares.values()))} of trials"
            often += " elsewhere" * any(
                min(each) == 1 for c in stalled for each in grid.by_point("undecided", c).values()
            )
            yield f"{listed(stalled)} {verb} {often}, so {whose} means are only bounds."
        for centre in grid.foremost:
            if wrong := list(grid.cells("forced_error_best", centre)):
                yield f"{centre} gets up to {percent_text(max(wrong))} of its forced guesses wrong."

    @property
    def _figure(self) -> str:
        return "overall_first" if "overall_first" in self.grid.columns else "change_first"

    def _quicker(self, rival: str) -> dict[str, list[int]]:
        """The points at which each would win, if it kept its error bounds.

        A rival must be first, and right, in most trials. Ties are common, so the legitimate centre
        needs a lead up to the cut-off, over a rival that would be first in under half of the trials
        even with all those that neither finished.
        """
        grid, legitimate = self.grid, self.grid.centres[0]
        wrong, leads = (grid.estimates(f, rival) for f in ("overall_first_wrong", "lead"))
        unfinished = [self._unfinished(centre) for centre in (legitimate, rival)]
        found: dict[str, list[int]] = {rival: [], legitimate: []}
        for point, first in grid.estimates(self._figure, rival).items():
            (low, high), lead = reach(first), leads.get(point)
            # With no cover, the silence follows the decision by a nanosecond, which is no lead.
            ahead = lead and (lead.low or 0) > 1e-8
            if low - (wrong[point].value if point in wrong else 0) > 0.5:
                found[rival].append(point)
            elif ahead and high + min(each.get(point, 0) for each in unfinished) < 0.5:
                found[legitimate].append(point)
        return found

    def _unfinished(self, centre: str) -> dict[int, float]:
        """The upper limit on the share of trials that are cut off, wherever any was."""
        undecided = self.grid.estimates("overall_undecided", centre).items()
        noticed = self.grid.estimates("change_detected", centre).items()
        return {point: reach(each)[1] for point, each in undecided if each.value} | {
            point: 1 - reach(each)[0] for point, each in noticed if each.value < 1
        }

    def _race(self, rival: str, won: list[int], lost: list[int]) -> str:
        grid, legitimate = self.grid, self.grid.centres[0]
        firsts, leads = (grid.estimates(figure, rival) for figure in (self._figure, "lead"))
        wrongs, broken = grid.by_point("first_wrong", rival), grid.broken(rival)

        def often(points: Collection[int]) -> str:
            share = span(self._figure, (firsts[point] for point in points))
            wrong = max(
                (max(wrongs[p]) for p in points if p in wrongs and p not in broken), default=0
            )
            caveat = f" (first but wrong in up to {percent_text(wrong)})" * (wrong >= 0.01)
            unit = "streams" if self._figure == "change_first" else "trials"
            return f"first in {share} of {unit}{caveat}"

        if won:
            others = " everywhere else" * (len(won) + len(lost) == len(firsts))
            rest = f"; {legitimate} wins{self._place(lost, firsts, others)}" if lost else ""
            return f"{rival} wins the race{self._place(won, firsts)}, being {often(won)}{rest}."
        if lost:
            joint = ", where" if len(lost) < len(firsts) else ":"
            opening = f"{legitimate} wins the race against {rival}{self._place(lost, firsts)}"
            return f"{opening}{joint} {rival} is {often(lost)}."
        if leads and all(map(_is_nil, leads.values())):
            return f"The race is a tie: {legitimate} and {rival} decide at the same moment."
        return (
            f"Neither {legitimate} nor {rival} clearly wins the race: {rival} is {often(firsts)}."
        )

    def _place(self, points: Sequence[int], among: Collection[int], otherwise: str = "") -> str:
        """Some points: as a short list, by the values that pick them out, or by their number."""
        if len(points) == len(among):
            return " at every point" * (len(points) > 1)
        axes = [axis for axis in self.grid.axes if len(axis.names) > 1]
        few = len(points) <= _MOST_LISTED and len(self.where(points)) < _LONGEST_LIST
        if few and (len(axes) == 1 or len(points) == 1):
            return f" at {self.where(points)}"
        if 0 < len(rule := _rule(axes, points, among)) < _LONGEST_RULE:
            return f" {rule}"
        if few:
            return f" at {self.where(points)}"
        return otherwise or f" at {len(points):,} of {len(among):,} points"


def _is_nil(lead: Estimate) -> bool:
    return lead.low == lead.high == 0 and not lead.bound


def _rule(axes: Sequence[Axis], points: Sequence[int], among: Collection[int]) -> str:
    """The keys' values that pick out just these points, in words; nothing if none do."""
    used = [(axis, {axis.place(point) for point in points}) for axis in axes]
    if sum(all(a.place(point) in places for a, places in used) for point in among) > len(points):
        return ""
    choices, conditions = [], []
    for axis, places in used:
        if len(places) == len({axis.place(point) for point in among}):
            continue
        if axis.numbers:
            conditions.append(_condition(axis, places))
        else:
            choices.append(listed([axis.names[place] for place in sorted(places)], "or"))
    parts = (("at every point with", choices), ("wherever", conditions))
    return " ".join(f"{word} {' and '.join(texts)}" for word, texts in parts if texts)


def _condition(axis: Axis, places: Collection[int]) -> str:
    """As in "the packet loss is above 0"."""
    assert axis.numbers
    ordered = sorted(range(len(axis.numbers)), key=axis.numbers.__getitem__)
    texts = [axis.quantity(place) for place in ordered]
    ranks = [rank for rank, place in enumerate(ordered) if place in places]
    first, last = ranks[0], ranks[-1]
    values = listed([texts[rank] for rank in ranks], "or")
    if 1 < len(ranks) == last - first + 1:
        if last + 1 == len(texts):
            values = f"above {texts[first - 1]}"
        elif not first:
            values = f"below {texts[last + 1]}"
        elif len(ranks) > 2:
            values = f"from {texts[first]} to {texts[last]}"
    return f"{axis.subject} is {values}"
