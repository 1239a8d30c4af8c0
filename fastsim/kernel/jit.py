"""How the rules are compiled.

A rule is a plain Python function. It is registered with Numba rather than wrapped, so one source serves the CPU, the
GPU and the CUDA simulator.

Numba's own `overload` would optimise each rule and turn it into machine code, with all the rules that it calls, and
then do so again for each caller. That is half of a compile. Here a rule stays LLVM's IR until the whole kernel is
linked.
"""

import collections
import functools
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from numba import config, typeof, types
from numba.core import codegen, compiler, imputils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
"""No reference counting and no division checks: the rules allocate nothing and raise nothing."""

RULES: list[Callable[..., Any]] = []
"""Every rule, for other compilation targets to register."""

_TYPINGS, _LOWERINGS = templates.Registry(), imputils.Registry()
"""The CPU's alone: the GPU's compiler reads Numba's shared registries too."""
cpu_target.target_context.refresh()  # Numba puts its intrinsics into whichever registry was installed first


class Instructions(NamedTuple):
    """A function's type of result, and what emits its call: `emit(context, builder, signature, values)`."""

    result: Any
    emit: Callable[..., Any]


class _IrOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One rule's IR, and the libraries of the rules that it calls, callers first."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.callees: dict[Any, None] = {}

    def add_linking_library(self, library: Any) -> None:
        # After its last caller: the linker leaves out a function that nothing has called yet.
        self.callees[library] = self.callees.pop(library, None)

    def finalize(self) -> None:
        self._finalized = True


def _compile(function: Callable[..., Any], kinds: tuple[Any, ...], inline: bool) -> Instructions:
    flags, library = compiler.Flags(), _IrOnly(function.__name__)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline, flags.boundscheck = False, "numpy", inline, config.BOUNDSCHECK
    contexts = cpu_target.typing_context, cpu_target.target_context
    compiled = compiler.compile_extra(*contexts, function, kinds, None, flags, {}, library=library)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([library, *library.callees])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    return Instructions(compiled.signature.return_type, emit)


def declare(function: Callable[..., Any], result_of: Callable[..., Any]) -> None:
    """Give a function the type of result `result_of(*argument_types)`, wherever that is not None."""

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key, metadata = function, {"target": "cpu"}  # tried before the dozens of generic ones that an operator has

        def generic(self, kinds: Any, keywords: Any) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            return None if (result := result_of(*kinds)) is None else templates.signature(result, *kinds)

    _TYPINGS.register_global(function, types.Function(Typing))
    cpu_target.typing_context.install_registry(_TYPINGS)


def specialise(function: Function, choose: Callable[..., Any], *, inline: bool = True) -> Function:
    """On the CPU, use what `choose(*argument_types)` gives: `Instructions`, another function, or None for this one."""

    @functools.cache
    def instructions(*kinds: Any) -> Instructions:
        chosen = choose(*kinds) or function
        return chosen if isinstance(chosen, Instructions) else _compile(chosen, kinds, inline)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return instructions(*signature.args).emit(context, builder, signature, values)

    declare(function, lambda *kinds: instructions(*kinds).result)
    _LOWERINGS.lower(function, types.VarArg(types.Any))(lower)
    cpu_target.target_context.install_registry(_LOWERINGS)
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


def define(text: str, file: str, names: dict[str, Any], digest: str) -> None:
    """Add the functions of a generated source to its global `names`, as rules."""
    functions: dict[str, Any] = {}
    names["__name__"] = __name__
    exec(compile(text, file, "exec"), names, functions)
    for name, function in functions.items():
        function.__qualname__ += f"_{digest}"  # kernels that are loaded together share their symbols
        names[name] = rule(function)


def named_tuple(names: dict[str, Any], kind: str, fields: Mapping[str, str]) -> str:
    """The source of a tuple with these fields' sources. Its class is added to `names`."""
    names[kind] = collections.namedtuple(kind, fields)
    return f"{kind}({', '.join(fields.values())})"


def check(function: Callable[..., Any], *arguments: Any) -> None:
    """Raise what compiling a rule for such arguments would, and make no machine code."""
    with global_compiler_lock:
        _compile(function, tuple(map(typeof, arguments)), inline=True)


@contextmanager
def compiling(what_for: str) -> Iterator[None]:
    """Tell the user of a compile. The command line shows a record with `waiting` in its progress display."""
    log, start = logging.getLogger("fastsim"), time.monotonic()
    log.info("Compiling the simulator %s. This takes some seconds.", what_for, extra={"waiting": True})
    yield
    log.info("Compiled in %.0f s.", time.monotonic() - start, extra={"waiting": False})
