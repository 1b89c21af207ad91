"""How mistakes and interruptions end a command."""

import signal
import sys
from collections.abc import Callable
from types import FrameType


class UsageError(ValueError):
    """A mistake in the call, the sweep file or an input file. The message names it and its mend."""


class SkipError(Exception):
    """The case cannot run here, or with this data. The message says why."""


class _Signalled(BaseException):
    pass


def exit_status(command: Callable[[], int]) -> int:
    """Runs a command, with a line on stderr in place of a traceback for what users cause."""

    def stop(number: int, _: FrameType | None) -> None:
        raise _Signalled(number)

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return command()
    except UsageError as error:
        print(f"gpress: {error}", file=sys.stderr)
        return 2
    except _Signalled as signalled:
        print(
            "gpress: stopped. What had finished is kept; the same command goes on from there", file=sys.stderr
        )
        return 128 + int(signalled.args[0])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
