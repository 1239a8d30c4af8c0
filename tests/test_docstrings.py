"""Each promised name of the three packages describes its arguments, and has an example that runs."""

import doctest
import inspect

import pytest

import fastsim
import fastsim_backends
import fastsim_cache
from tests.cache.sample_records import record

PACKAGES = (fastsim, fastsim_backends, fastsim_cache)
NO_NAMED_ARGUMENTS = {"Backend", "CacheError", "FastsimError", "Halt", "InputError", "StoppedError"}
NOT_MADE_BY_USERS = {"Result"}
PUBLIC = {name: package for package in PACKAGES for name in package.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch, request):
    if name in ("rule", "policy"):  # each would compile a form of its own
        request.getfixturevalue("no_compile")
    monkeypatch.chdir(tmp_path)
    fastsim_cache.write_records("answers.jsonl", [record(model={"spec": "mock"}, prompt="Hello", text="Hi!")])
    # The examples of fastsim import what they use.
    known = {each: getattr(package, each) for each, package in PUBLIC.items() if fastsim not in (package, PUBLIC[name])}
    example = doctest.DocTestParser().get_doctest(getattr(PUBLIC[name], name).__doc__, known, name, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert results.attempted > 0 and results.failed == 0


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - NO_NAMED_ARGUMENTS - NOT_MADE_BY_USERS))
def test_every_argument_is_described(name):
    thing = getattr(PUBLIC[name], name)
    arguments = getattr(thing, "model_fields", None) or inspect.signature(thing).parameters
    assert arguments and [each for each in arguments if f"\n    {each}: " not in inspect.getdoc(thing)] == []
