"""Each promised name of the two packages describes its arguments, and has an example that runs."""

import doctest
import inspect

import pytest

import fastsim_backends
import fastsim_cache
from tests.cache.sample_records import record

PUBLIC = {name: getattr(package, name) for package in (fastsim_backends, fastsim_cache) for name in package.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastsim_cache.write_records("answers.jsonl", [record(model={"spec": "mock"}, prompt="Hello", text="Hi!")])
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(PUBLIC), name, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert results.attempted > 0 and results.failed == 0


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"Backend", "CacheError", "Halt"}))  # no named arguments
def test_every_argument_is_described(name):
    thing = PUBLIC[name]
    arguments = getattr(thing, "model_fields", None) or inspect.signature(thing).parameters
    assert arguments and [each for each in arguments if f"\n    {each}: " not in inspect.getdoc(thing)] == []
