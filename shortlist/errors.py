"""Expected failures. Each message names the cause and the remedy, and the command line prints it as it is."""


class ShortlistError(Exception):
    """A failure that is not a bug."""

    exit_status = 1


class BadInputError(ShortlistError):
    """A file, a setting or a request is wrong."""

    exit_status = 2


class RefusedError(ShortlistError):
    """A new version failed its checks, and the old one still serves."""

    exit_status = 3


class UnavailableError(ShortlistError):
    """The store cannot be reached or written. Trying again later may work."""


class NotFoundError(ShortlistError):
    """No such item or user."""

    exit_status = 2
