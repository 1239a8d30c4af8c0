"""Serving NiceGUI pages safely from the user's own computer. Only `server.serve` needs the `app` extra."""
