"""SIMD vectors for Numba, so that one instruction advances several runs."""
