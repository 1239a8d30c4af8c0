"""Each section is a function from the evidence to a `Section`, or to None where the result has nothing for it."""
