"""Each section is a function from `ReportData` to a `Section`, or to None where the result has nothing for it."""
