"""The command line: parse, call, show. Commands import what they need when they run, so `--help` stays quick."""
