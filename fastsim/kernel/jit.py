"""How the rules are compiled.

A rule is a plain Python function. It is registered with Numba rather than wrapped, so one source serves the
CPU, the GPU and the CUDA simulator.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
"""No reference counting and no division checks: the rules allocate nothing and raise nothing."""

RULES: list[Callable[..., Any]] = []
"""Every rule, for other compilation targets to register."""


def specialise(function: Function, choose: Callable[..., Any], *, inline: bool = True) -> Function:
    """On the CPU, compile `choose(*argument_types)` in place of `function`, or `function` itself if that is None."""

    def implementation(*argument_types: Any) -> Any:
        return choose(*argument_types) or function

    overload(function, jit_options={**OPTIONS, "forceinline": inline}, strict=False, target="cpu")(implementation)
    RULES.append(function)
    return function


def rule(function: Function) -> Function:
    """Compile a function into its callers."""
    return specialise(function, lambda *_: None)


def rare_rule(function: Function) -> Function:
    """Compile a function once and call it: for long or seldom used code, this keeps the compile short."""
    return specialise(function, lambda *_: None, inline=False)


def given_an_array(other_form: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make a rule that is compiled as `other_form` when its first argument is an array."""
    return lambda function: specialise(
        function, lambda first, *_: other_form if isinstance(first, types.Array) else None
    )
