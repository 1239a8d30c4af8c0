"""A warm sweep with a bank of 5,000 messages, against the same sweep with the surrogate."""

import tempfile
from pathlib import Path

from bench.tables import markdown
from bench.timed import time_sweep
from fastsim.model.schema import STUDY_MESSAGE_TYPES


def table(messages: int = 5_000, sizes: tuple[int, ...] = (10_000, 100_000), rounds: int = 2) -> str:
    """Reading the cached answers takes the same time at any size, so the ratio falls as the sweep grows."""
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"Today was hard in way number {k}.,{STUDY_MESSAGE_TYPES[k % 3]}" for k in range(messages))
        (bank := Path(folder, "bank.csv")).write_text("\n".join(["message,message_type", *lines]), encoding="utf-8")
        asking = ("--backend=mock", f"--messages={bank}", f"--cache-dir={folder}/cache")
        time_sweep("seeds = [1]", *asking, "--fetch-only", cores=None)
        rows = []
        for classrooms in sizes:
            design = f"seeds = {{ count = {classrooms} }}"
            pairs = [(time_sweep(design), time_sweep(design, *asking)) for _ in range(rounds)]
            surrogate, warm = map(min, zip(*pairs, strict=True))
            seconds = (f"{each.seconds:.2f}" for each in (surrogate, warm))
            rows.append([f"{classrooms:,}", f"{warm.calls:,}", *seconds, f"{warm.seconds / surrogate.seconds:.2f}×"])
    return markdown(["classrooms, one core", "calls", "surrogate, s", f"{messages:,} messages, s", "ratio"], rows)
