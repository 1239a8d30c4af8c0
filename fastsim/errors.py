"""The errors that fastsim raises on purpose. Each message is complete and can be shown as it is."""


class FastsimError(Exception):
    """Something that the user can act on."""


class InputError(FastsimError, ValueError):
    """A file, a flag or an argument is wrong. The command line exits with status 2."""


class StoppedError(FastsimError):
    """The work could not go on, and the message says how to resume it. The command line exits with status 1."""
