"""Statistics on plain arrays, which know nothing of designs or results."""
