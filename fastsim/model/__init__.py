"""The classroom model: parameters, streams and rules. Arrays in, arrays out."""
