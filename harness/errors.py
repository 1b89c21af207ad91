"""The harness's errors and notices, and how they are put into one line."""

import logging
from collections import Counter


class UsageError(ValueError):
    """A mistake in the call, the sweep file or an input file. The message names it and its fix."""


class SkipError(Exception):
    """The case cannot run here, or with this data. The message says why."""


def describe_error(error: BaseException) -> str:
    from compressors.user_code import where_raised  # here, so that `gpress --help` need not load NumPy

    return one_line(where_raised(error))


def one_line(text: str) -> str:
    """Printable. The text may quote a program that wrote binary data to its standard output."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def show_notices() -> None:
    """Sends what the harness logs to stderr, as plain lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("gpress: %(message)s"))
    for logger in map(logging.getLogger, ("harness", "compressors")):
        logger.handlers = [handler]
        logger.setLevel(logging.INFO)
    # matplotlib reports a missing font for every piece of text.
    seen: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        seen[record.getMessage()] += 1
        return seen[record.getMessage()] == 1

    logging.getLogger("matplotlib.font_manager").filters = [is_new]
