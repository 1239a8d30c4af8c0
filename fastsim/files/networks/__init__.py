"""Network files as they are published. What the ties mean is decided in `design/ties.py`."""
