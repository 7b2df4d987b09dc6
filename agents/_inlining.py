"""Compiling the functions that kernels call, at a fraction of numba's usual cost.

numba optimises every function with all that it calls, and makes machine code of it, once for each
constant and each width of integer that it is called with. So a rule that lies five calls deep is
optimised and assembled dozens of times, and none of those is ever run.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import registry

from agents._compiler import NotAssembling


class Inlined(registry.CPUDispatcher):  # type: ignore[misc]
    """A function for compiled callers alone, which takes every signed integer as 64 bits."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        fixed = {"nopython": True, "error_model": "numpy", "no_cpython_wrapper": True}
        super().__init__(function, targetoptions=options | fixed, pipeline_class=NotAssembling)

    def __call__(self, *arguments: Any) -> Any:
        """Refuse, since there is no machine code to run."""
        raise TypeError(f"only compiled code can call {self.__name__}")

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """What numba asks when it meets a call."""
        return super().get_call_template(tuple(map(_widened, arguments)), keywords)

    def stand_in_for(self, dispatcher: Any) -> None:
        """Take the calls that compiled code makes to a function which Python can call too."""
        dispatcher.get_call_template = self.get_call_template
        dispatcher.get_overload = self.get_overload


class Chosen(Inlined):
    """One of several such functions, chosen by the type of the first argument."""

    def __init__(self, like: Any, choose: Callable[[Any], Any]) -> None:
        super().__init__(like.py_func)
        self._choose = choose

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """That of the chosen function."""
        return self._choose(arguments[0]).get_call_template(arguments, keywords)

    def get_overload(self, signature: Any) -> Any:
        """That of the chosen function."""
        return self._choose(getattr(signature, "args", signature)[0]).get_overload(signature)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else kind
