"""Designs, their execution, and result folders."""
