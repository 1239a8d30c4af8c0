"""The study that fastsim implements: its published numbers, and ours beside them."""
