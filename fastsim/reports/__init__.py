"""A result as one offline page, with its figures and tables."""
