"""Figures: plain functions from polars frames to matplotlib figures. With no global state, threads may draw."""

from fastsim.analysis.figures.bars import nominal_and_applied, route_shares
from fastsim.analysis.figures.courses import box_plots, trajectories
from fastsim.analysis.figures.forests import arm_differences, differences, sobol_indices
from fastsim.analysis.figures.grids import delta_map, heat_maps, responses
from fastsim.analysis.figures.look import HEADLINE, colours, label, stamp
from fastsim.analysis.figures.saving import FORMATS, to_bytes, to_svg

__all__ = [
    "FORMATS",
    "HEADLINE",
    "arm_differences",
    "box_plots",
    "colours",
    "delta_map",
    "differences",
    "heat_maps",
    "label",
    "nominal_and_applied",
    "responses",
    "route_shares",
    "sobol_indices",
    "stamp",
    "to_bytes",
    "to_svg",
    "trajectories",
]
