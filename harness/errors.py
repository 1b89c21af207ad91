class UsageError(ValueError):
    """A mistake in the call, the sweep file or an input file. The message names it and its mend."""
