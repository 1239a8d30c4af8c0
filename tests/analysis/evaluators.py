"""Fake models whose true deltas are known."""

import hashlib

import numpy as np

from fastsim.model.schema import DELTA_FIELDS

HOSTILE = "=1+1 <script>alert(1)</script> \x1b[2J"


def spec(name, revision="1"):
    return f"python:{__name__}:{name}@{revision}"


def _generator(*parts):
    return np.random.default_rng(list(hashlib.sha256(ascii(parts).encode()).digest()))


def counselor(request):
    """The same reply in every sample, which tells the styles apart."""
    return f"{HOSTILE} {_generator(request.system).integers(10**6)}"


def _deltas(request):
    return _generator(request.prompt).uniform(-0.2, 0.2, 5)


def steady(request):
    return dict(zip(DELTA_FIELDS, _deltas(request).tolist(), strict=True))


def shaky(request):
    """As `steady`, but with stress reversed, happiness 0.1 higher, and noise of SD 0.02 in self-reliance."""
    deltas = _deltas(request) * [-1, 1, 1, 1, 1] + [0, 0.1, 0, 0, 0]
    deltas[2] += _generator(request.prompt, request.sample).normal(0, 0.02)
    return dict(zip(DELTA_FIELDS, deltas.tolist(), strict=True))


noise = np.random.default_rng(0)


def noisy(request):
    """Moves only self-reliance, which no rule reads, by 0.02 on average. Each call takes the next draw."""
    return dict.fromkeys(DELTA_FIELDS, 0.0) | {"reliance_delta": noise.normal(0.02, 0.01)}


def _by_style(request, scale):
    """Each reply of `counselor` has deltas of its own, whatever the message, and each call adds its own noise."""
    reply = request.prompt.rpartition(" ")[2]
    deltas = scale * _generator(reply).uniform(0.01, 0.04) * np.array([1, -1, -1, -1, 1])
    noise = _generator(request.prompt, request.sample, scale).normal(0, 0.003, 5)
    return dict(zip(DELTA_FIELDS, (deltas + noise).tolist(), strict=True))


def plain(request):
    return _by_style(request, 1)


def alike(request):
    return _by_style(request, 1.0)  # which seeds other noise


def halved(request):
    return _by_style(request, 0.5)


def opposite(request):
    return _by_style(request, -1)
