"""A result as one offline page. A section is a function from `ReportData` to a `Section`, listed in `building`."""

from fastsim.reports.api import report

__all__ = ["report"]
