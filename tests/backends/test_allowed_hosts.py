"""The hosts that a file names. The fake server is the proxy for all of them, and no name is looked up."""

import tomllib
from pathlib import Path

import pytest

import fastsim
from fastsim_backends import BackendSettings
from tests.fakes.commands import command
from tests.fakes.model_server import KEY

URL = "http://model.invalid/v1"
TABLE = f'{{ spec = "openai:m", base_url = "{URL}" }}'
SMALL = 'seeds = [1]\nconditions = ["affirming"]\nsamples = 1\nmodel = { days = 2, threshold = 0 }\n'
PRODUCT = '{ spec = "http://model.invalid/chat", headers = { X-Key = "{{env.OPENAI_API_KEY}}" } }'


@pytest.fixture(autouse=True)
def _through_the_server(server, only_loopback, no_compile, monkeypatch, tmp_path):
    monkeypatch.setenv("all_proxy", server.url)
    monkeypatch.chdir(tmp_path)
    Path("sweep.toml").write_text(f"{SMALL}backend = {TABLE}")


@pytest.mark.parametrize(
    "keys",
    [
        f"backend = {TABLE}",
        f'counselor = "openai:m"\nevaluator = {TABLE.replace("base_url", "Base_URL")}',
        f'backend = "openai:m"\nturns = 2\nstudent = {TABLE}',
        f'backend = "openai:m"\n[arms.other]\ncounselor = {TABLE}',
        f'evaluator = "openai:m"\ncounselor = {PRODUCT}',
        'evaluator = "openai:m"\ncounselor = "http://localhost@model.invalid/chat"',
    ],
)
def test_a_sweep_files_host_stops_the_work_before_any_call_and_a_dry_run_names_the_flag(server, keys):
    Path("sweep.toml").write_text(SMALL + keys)
    dry, real = command("sweep", "sweep.toml", "--dry-run"), command("sweep", "sweep.toml", "--out", "out")
    assert (dry.status, real.status) == (0, 2)
    assert all("--allow-host model.invalid" in " ".join(ran.err.split()) for ran in (dry, real))
    with pytest.raises(fastsim.InputError, match=r"sweep\.toml: .*--allow-host model\.invalid"):
        fastsim.sweep("sweep.toml", allow_host=["invalid", "other.model.invalid"])
    assert server.connections == 0 and not Path("out").exists()


@pytest.mark.parametrize("role", ["counselor", "evaluator", "judge"])
def test_an_audit_files_host_stops_the_first_stage(server, role):
    Path("audit.toml").write_text(f'backend = "openai:m"\nsamples = 1\nclassrooms = 2\ndays = 2\n{role} = {TABLE}')
    if role == "counselor":
        Path("audit.toml").write_text(f"judge = false\n{Path('audit.toml').read_text()}")
    dry, real = command("audit", "audit.toml", "--dry-run"), command("audit", "audit.toml", "--out", "out")
    assert (dry.status, real.status, server.connections) == (0, 2, 0)
    assert all("--allow-host model.invalid" in " ".join(ran.err.split()) for ran in (dry, real))
    assert command("audit", "audit.toml", "--out", "out", "--allow-host", "model.invalid", "--max-calls", 1).status
    assert server.count == 1


@pytest.mark.parametrize(
    "keys",
    [
        f'allow_host = "model.invalid"\nbackend = {TABLE}',
        f'backend = {TABLE[:-1]}, named_in = "" }}',
        f'backend = {TABLE[:-1]}, "Named-In" = "" }}',
    ],
)
@pytest.mark.parametrize("work", ["sweep", "audit"])
def test_a_file_cannot_allow_itself(server, keys, work):
    Path("own.toml").write_text(f"{SMALL if work == 'sweep' else 'classrooms = 2'}\n{keys}")
    assert command(work, "own.toml", "--out", "out").status == 2 and server.connections == 0


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["--allow-host", "other.invalid", "--allow-host", "Model.Invalid:80"], {}),
        ([], {"FASTSIM_ALLOW_HOSTS": "other.invalid, model.invalid"}),
        ([], {"OPENAI_BASE_URL": URL}),
        (["--backend", TABLE], {}),
        (["--evaluator", TABLE], {}),
    ],
)
def test_a_host_that_the_user_gave_gets_the_key(server, monkeypatch, flags, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ran = command("sweep", "sweep.toml", "--out", "out", *flags)
    assert ran.status == 0 and "--allow-host" not in ran.err
    assert {(sent.path, sent.headers["authorization"]) for sent in server.requests} == {
        (f"{URL}/chat/completions", f"Bearer {KEY}")
    }


def test_python_allows_a_host_by_name_or_by_giving_its_address(server):
    fastsim.sweep("sweep.toml", allow_host="model.invalid")
    calls = server.count
    fastsim.sweep(tomllib.loads(SMALL) | {"backend": {"spec": "openai:other", "base_url": URL}})
    assert 0 < calls < server.count


@pytest.mark.parametrize(
    ("url", "foreign"),
    [
        ("https://api.openai.com/v1", None),
        ("http://[::1]:8080/v1", None),
        ("http://localhost:8080/v1", None),
        ("http://api.openai.com/v1", "api.openai.com"),
        ("https://api.anthropic.com", "api.anthropic.com"),
        ("https://api.openai.com.invalid/v1", "api.openai.com.invalid"),
        ("https://api.openai.com@model.invalid/v1", "model.invalid"),
    ],
)
def test_only_this_machine_and_the_providers_own_address_need_no_permission(url, foreign):
    assert BackendSettings(spec="openai:m", base_url=url, named_in=Path("sweep.toml")).foreign_hosts == [
        foreign
    ] * bool(foreign)
