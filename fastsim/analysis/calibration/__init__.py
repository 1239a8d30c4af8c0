"""Calibrating an evaluator's scores against people's ratings."""
