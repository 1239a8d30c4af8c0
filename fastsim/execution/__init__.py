"""Running a design: fetching the answers that it needs, simulating it, and storing its rows."""
