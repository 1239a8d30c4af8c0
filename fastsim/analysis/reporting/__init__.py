"""A result as one offline page. To add a section, write a function from `Evidence` to a `Section`."""

from fastsim.analysis.reporting.blocks import Bullets, Chart, Exchanges, Facts, Section, Table, Text
from fastsim.analysis.reporting.building import SECTIONS, report
from fastsim.analysis.reporting.evidence import Evidence
from fastsim.analysis.reporting.page import Report

__all__ = [
    "SECTIONS",
    "Bullets",
    "Chart",
    "Evidence",
    "Exchanges",
    "Facts",
    "Report",
    "Section",
    "Table",
    "Text",
    "report",
]
