"""Searches over parameters: for the values that fit data, and for the policy that does best."""
