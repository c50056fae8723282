"""The one error that means "the input is at fault, not the program"."""


class InputError(ValueError):
    """A file, option or model that cannot be used. The message names the cause."""
