"""Reads YAML into dicts, lists and text, and refuses what PyYAML would let pass.

Scalars stay text until the schema says what they are. PyYAML's own guesses would turn the field NO
into False, version 1.10 into 1.1 and step 0400 into 256, and leave 1e-3 a string.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UsageError

MAX_BYTES = 250_000
MAX_VALUES = 100_000

_TAG = "tag:yaml.org,2002:"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Unquoted(str):
    """A scalar without quotes, which may therefore stand for a number or a flag."""

    def typed(self) -> str | bool | int | float:
        if re.fullmatch(r"[-+]?\d{1,30}", self):
            return int(self)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", self):
            return float(self)
        return _FLAGS.get(self.lower(), str(self))


def read_yaml(path: Path) -> Any:
    """None for an empty file. Errors name the line, and leave naming the file to the caller."""
    try:
        with path.open("rb") as file:
            contents = file.read(MAX_BYTES + 1)
        if len(contents) > MAX_BYTES:
            raise UsageError(f"a sweep file is YAML of at most {MAX_BYTES:,} bytes; is this a data file?")
        root = yaml.compose(contents, yaml.SafeLoader)
        return root and _convert(root, iter(range(MAX_VALUES)))
    except OSError as error:
        raise UsageError(error.strerror) from None
    except yaml.reader.ReaderError as error:
        raise UsageError(
            f"not text at position {error.position} ({error.reason}); save it as UTF-8"
        ) from None
    except yaml.MarkedYAMLError as error:
        raise UsageError(_describe(error)) from None
    except RecursionError:
        raise UsageError("it is nested too deeply, or an alias contains itself") from None


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """Quotes decide whether it may be read as a number or a flag, so those stay as they were."""
        node = self.represent_str(str(text))
        if isinstance(Unquoted(text).typed(), str):
            return node
        plain = yaml.compose(str(text), yaml.SafeLoader)
        return (
            plain
            if isinstance(text, Unquoted) and plain
            else yaml.ScalarNode(node.tag, node.value, style="'")
        )


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Unquoted, _Dumper.represent_text)


def to_yaml(document: Any) -> str:
    """From which `read_yaml` gets the same again."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def _describe(error: yaml.MarkedYAMLError) -> str:
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if "'\\t'" in problem:
        problem = "YAML allows no tabs here; use spaces"
    elif error.problem_mark and "\xa0" in str(error.problem_mark.buffer):
        problem += "; the file holds a no-break space, which YAML does not count as a space"
    elif "double-quoted" in problem and "escape" in problem:
        problem += "; put 'single quotes' around a value with a backslash"
    elif re.search(r"alias|flow|block scalar|character '[>|]'", problem):
        problem += "; close every bracket, and put quotes around a value with * { } or >"
    return f"line {error.problem_mark.line + 1}: {problem}" if error.problem_mark else problem


def _convert(node: yaml.Node, allowance: Iterator[int]) -> Any:
    if next(allowance, None) is None:
        raise UsageError(f"with its aliases expanded it has over {MAX_VALUES:,} values; split it")
    if not re.fullmatch(rf"{_TAG}\w+", node.tag):
        raise _error(node, f"the tag {node.tag} is not supported; remove it, or put the value in quotes")
    if isinstance(node, yaml.MappingNode):
        return _convert_mapping(node, allowance)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, allowance) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    if node.tag == f"{_TAG}null":
        return None
    return node.value if node.style else Unquoted(node.value)


def _convert_mapping(node: yaml.MappingNode, allowance: Iterator[int]) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value_node in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _error(key, "a key must be a word")
        if key.value in own:
            raise _error(key, f"the key {key.value!r} appears twice; keep one, with a list for its values")
        value = _convert(value_node, allowance)
        if key.tag != f"{_TAG}merge":
            own[key.value] = value
            continue
        for mapping in value if isinstance(value, list) else [value]:
            if not isinstance(mapping, dict):
                raise _error(key, "<< merges mappings only")
            merged = mapping | merged
    return merged | own


def _error(node: yaml.Node, message: str) -> UsageError:
    return UsageError(f"line {node.start_mark.line + 1}: {message}")
