"""The harness's errors and notices, and how they are put into one line."""

import logging


class UsageError(ValueError):
    """A mistake in the call, the sweep file or an input file. The message names it and its fix."""


class SkipError(Exception):
    """The case cannot run here, or with this data. The message says why."""


def describe_error(error: BaseException) -> str:
    """One printable line. It may quote a program that wrote binary data to its standard output."""
    text = "".join(each if each.isprintable() else " " for each in f"{type(error).__name__}: {error}")
    return " ".join(text.split()).removesuffix(":")


def show_notices() -> None:
    """Sends what the harness logs to stderr, as plain lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("gpress: %(message)s"))
    logger = logging.getLogger("harness")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
