"""Figures: plain functions from polars frames to matplotlib figures. With no global state, threads may draw."""

from fastsim.reports.figures.bars import nominal_and_applied, route_shares
from fastsim.reports.figures.export import FORMATS, to_bytes, to_svg
from fastsim.reports.figures.forest_plots import arm_differences, differences, sobol_indices
from fastsim.reports.figures.grids import delta_map, heat_maps, responses
from fastsim.reports.figures.theme import colours, stamp
from fastsim.reports.figures.trajectories import box_plots, trajectories

__all__ = [
    "FORMATS",
    "arm_differences",
    "box_plots",
    "colours",
    "delta_map",
    "differences",
    "heat_maps",
    "nominal_and_applied",
    "responses",
    "route_shares",
    "sobol_indices",
    "stamp",
    "to_bytes",
    "to_svg",
    "trajectories",
]
