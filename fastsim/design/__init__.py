"""A design says which runs a sweep makes: its seeds, arms, grid and parameters."""
