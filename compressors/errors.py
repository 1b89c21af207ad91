"""What the library raises. Every class is a ValueError whose message names the cause."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_MISSPELT = 0.65  # the least likeness of a word to the one that was meant
_BOUND_MODES = ("abs", "rel", "pw_rel")
_BOUND_WORDS = ("bound", "error_bound", "eb", "tolerance", "accuracy")  # as other compressors call it


class CodecError(ValueError):
    """A bad argument: an unknown codec or option, a bad bound, or data that the codec does not take."""


class UnknownOptionError(CodecError):
    """The codec has no option of that name."""

    def __init__(self, option: str, known: Iterable[str]) -> None:
        self.option, self.known = option, tuple(known)
        super().__init__(option, self.known)

    def __str__(self) -> str:
        word = str(self.option)
        return f"unknown option {self.option!r}. {_bound_hint(word) or did_you_mean(word, self.known)}"


class UnavailableError(CodecError):
    """The codec cannot run on this machine. The message says how to fix that."""

    def __init__(self, codec: str, reason: str) -> None:
        super().__init__(codec, reason)
        self.codec, self.reason = codec, reason

    def __str__(self) -> str:
        return f"{self.codec} is unavailable: {self.reason}"


class BuildError(UnavailableError):
    """The user's own codec does not compile, load or import. The message holds the tool's own words."""

    def __str__(self) -> str:
        return f"{self.codec} cannot be loaded: {self.reason}"


class StreamError(CodecError):
    """A stream is damaged, cut short, foreign, or from a later release."""


class LimitError(StreamError):
    """A stream describes more than `max_bytes` allows. It may be sound."""

    def __init__(self, cause: str, limit: float, enough: int) -> None:
        super().__init__(cause, limit, enough)
        self.cause, self.limit, self.enough = cause, limit, enough

    def __str__(self) -> str:
        return self.naming("max_bytes=")

    def naming(self, argument: str) -> str:
        fix = f"if you trust it, pass {argument}{self.enough}"
        return f"{self.cause}, more than {argument}{self.limit:.0f} allows; {fix}"


class BoundError(CodecError):
    """The codec cannot work to this bound, such as the 0 that a relative bound is on a constant field."""


class ContractError(CodecError):
    """The codec broke a rule of the interface, so nothing that it returned can be trusted."""


class PayloadOverflowError(ContractError):
    """It made a payload longer than it said it ever would."""


class InputChangedError(ContractError):
    """It wrote to the array that it compressed, or to the payload that it decoded."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the one choice that `word` misspells, or else lists them all."""
    known, typed = list(choices), word.lower()
    likeness = {each: SequenceMatcher(None, typed, each.lower()).ratio() for each in known}
    best = max(likeness.values(), default=0.0)
    nearest = [each for each in known if likeness[each] == best >= _MISSPELT]
    if len(nearest) == 1 and not _means_another_thing(typed, nearest[0].lower()):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."


def _bound_hint(word: str) -> str | None:
    """Options come from calls, commands and sweep files alike, and each spells a bound its own way."""
    if (mode := word.removesuffix("_bound")) in _BOUND_MODES:
        keyword, flag, key = f"{mode}_bound", f"--{mode.replace('_', '-')}", f"bounds: {{{mode}: ...}}"
    elif word in _BOUND_WORDS:
        keyword, flag, key = "abs_bound, rel_bound or pw_rel_bound", "--abs, --rel or --pw-rel", "bounds:"
    else:
        return None
    return f"A bound is given as {keyword} to compress(), {flag} to gpress compress, or {key} in a sweep."


def _means_another_thing(typed: str, choice: str) -> bool:
    """A prefix, a further word or another number is no slip: bfloat16, pw_rel, ratio_min, sz2."""
    qualified = re.fullmatch(rf".+{re.escape(choice)}|{re.escape(choice)}[-_ ].+", typed)
    return bool(qualified) or re.findall(r"\d+", typed) != re.findall(r"\d+", choice)
