"""Benchmarks. Run `python -m bench` from the root of a clone."""
