"""The errors that users see. Each message names the cause and the next step."""


class DppartyError(Exception):
    """The job failed."""

    exit_status = 1


class InputError(DppartyError, ValueError):
    """A file, option or argument cannot be used."""

    exit_status = 2


class Refused(DppartyError):
    """A policy or a budget said no."""

    exit_status = 3


class NotFinished(DppartyError):
    """The job goes on; the same call again picks it up."""

    exit_status = 4


class ProtocolError(DppartyError):
    """The other owner went away, or sent something that the protocol does not allow."""
