"""The two ways in which a command ends early on purpose. Anything else is a crash."""


class UsageError(Exception):
    """A fault in the call, suite, dataset or key. The message names the cause and the remedy."""


class RunStopped(Exception):
    """The run cannot go on now. Its replies are saved, and the same command resumes it."""
