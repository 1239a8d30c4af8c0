"""Each section is a function that yields blocks from `ReportData`. One that yields none is left out."""
