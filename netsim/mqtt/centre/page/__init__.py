"""The live page and /metrics of a running centre."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from netsim.mqtt.centre.page.address import Http

if TYPE_CHECKING:
    from netsim.mqtt.centre.page.board import Board
    from netsim.scenario.model import Model


@contextmanager
def live_page(
    http: Http | int | str | None, model: "Model", journal: Path | str, lead: str
) -> Iterator[tuple["Board | None", str | None]]:
    """A board that is being served, and its address. With no `http`, no server is even loaded."""
    if http is None:
        yield None, None
        return
    from netsim.mqtt.centre.page import board, server  # noqa: PLC0415

    shown = board.Board(model, journal, lead)
    with server.serving(Http.of(http), shown) as address:
        yield shown, address
