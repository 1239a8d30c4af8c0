"""Statistics on results, with figures and reports."""
