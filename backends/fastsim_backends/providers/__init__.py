"""A module for each provider, imported only when an answer is needed from it."""
