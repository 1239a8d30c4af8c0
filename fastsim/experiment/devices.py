"""Whether a design can run on a GPU here."""

import importlib.util

from fastsim.errors import InputError
from fastsim.experiment.design import Design


def require_gpu(design: Design, *, here: bool) -> None:
    """Refuse a design that the GPU cannot run and, if it is to run `here`, a machine that has none."""
    if design.stream != "counter":
        raise InputError('The GPU runs the "counter" stream only. Use that stream, or --device cpu.')
    if logged := [table for table in design.record if table in ("events", "consultations")]:
        raise InputError(f'The GPU cannot record "{logged[0]}". Take it out of "record", or use --device cpu.')
    if not here:
        return
    if importlib.util.find_spec("numba_cuda") is None:
        raise InputError(
            '--device cuda needs the "cuda" extra. In a clone of fastsim, run: pip install ".[cuda]" '
            '(or ".[cuda13]" for CUDA 13).'
        )
    from numba import cuda

    try:
        found = cuda.is_available()
    except Exception:  # a missing driver library is reported in several ways
        found = False
    if not found:
        raise InputError("--device cuda: no NVIDIA GPU with a working driver was found. Use --device cpu.")
