"""The one exception that building and loading raise."""


class BuildError(ImportError):
    """The extension could not be built or loaded.

    The message's first line names the cause and the remedy. Any further lines are the compiler's.
    """
