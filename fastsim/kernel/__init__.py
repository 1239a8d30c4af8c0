"""The model's rules, compiled with Numba for CPUs and GPUs. Arrays in, arrays out."""
