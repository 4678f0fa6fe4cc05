"""The base of errors that the caller can mend."""


class InputError(ValueError):
    """An argument or a file is wrong; the message says which, and why."""
