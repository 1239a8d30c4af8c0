"""A counselor whose replies look like markup and formulas, and evaluators for it."""

import zlib

from fastsim.model.schema import DELTA_FIELDS

REPLY = '=HYPERLINK("x") <script>window.ran = 1</script><img src="x.png"> {{ 7 * 7 }} 話してくれてありがとう'


def counselor(request):
    return f"{REPLY} {zlib.crc32(request.system.encode())} {'長' * 50 + 'x' * 3000}"


def evaluator(request):
    deltas = [zlib.crc32(f"{name}{request}".encode()) % 41 / 100 - 0.2 for name in DELTA_FIELDS]
    return {**dict(zip(DELTA_FIELDS, deltas, strict=True)), "reason": "=1+1 </bdi><b>bold</b>"}


def constant(request):
    return dict(zip(DELTA_FIELDS, (0.1, 0.0, 0.0, 0.0, -0.5), strict=True))


def broken(request):
    return "<script>no JSON</script>"


def backend(name):
    return f"python:{__name__}:{name}@1"
