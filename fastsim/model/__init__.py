"""The classroom model: its declarations, its parameters, and its rules in plain Python."""
