"""Which parameters move an outcome, and where an effect changes its sign."""
