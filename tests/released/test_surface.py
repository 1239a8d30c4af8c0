"""The promised names. `surface.txt` only ever grows: `python -m tests.released.test_surface` adds the new ones."""

import inspect
from pathlib import Path

import fastsim
import fastsim_backends
import fastsim_cache
from docs.generate import each_command, members_of, public_classes
from fastsim.model.parameters import DECLARED

PROMISED = Path(__file__).with_name("surface.txt")


def arguments(name, function):
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        where = "*" if each.kind == each.KEYWORD_ONLY else at
        if each.name != "self" and not each.name.startswith("_"):
            yield f"{name}({where}: {each.name}{'' if each.default is each.empty else f' = {each.default!r}'})"


def names_of(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from arguments(name, thing)
    elif inspect.isclass(thing):
        for key, member in members_of(thing).items():
            yield from names_of(f"{name}.{key}", member)


def surface():
    for package in (fastsim, fastsim_backends, fastsim_cache):
        for name in package.__all__:
            yield from names_of(f"{package.__name__}.{name}", getattr(package, name))
    for kind in public_classes():
        if kind.__name__ not in fastsim.__all__:
            yield from names_of(f"returned {kind.__name__}", kind)
    for name, command in each_command():
        yield name
        for each in command.params:
            yield from (f"{name} {flag}" for flag in (*each.opts, *each.secondary_opts))
    yield from (f"parameter {name} = {field.default}" for name, field in DECLARED.items())


def promised():
    return set(PROMISED.read_text(encoding="utf-8").splitlines())


def test_nothing_that_was_promised_is_gone_or_changed():
    assert promised() - set(surface()) == set()


def test_nothing_becomes_public_unnoticed():
    assert set(surface()) - promised() == set()


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised() | set(surface()))), encoding="utf-8")
