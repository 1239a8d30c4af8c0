"""Serving NiceGUI pages safely from the user's own computer."""
