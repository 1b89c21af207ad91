"""How to call a program, as it is written in a sweep file, and what its arguments can stand for."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeAlias

import pydantic

from compressors.arrays import xyz
from compressors.codec import Kind
from compressors.errors import did_you_mean
from compressors.external.command.program import SizeUnit, TimeUnit
from compressors.external.cpu import DEFAULT_RATE
from compressors.options import VARIABLE, CodecOptions, DtypeName, expand
from compressors.plan import Job

Values: TypeAlias = dict[str, str | list[str]]

FILES = ("input", "stream", "output", "scratch")
SHAPES = ("shape", "shape_reversed")
BOUNDS = ("abs_bound", "rel_bound", "pw_rel_bound")
PLACEHOLDERS = (
    *FILES,
    *SHAPES,
    "nx",
    "ny",
    "nz",
    "ndim",
    "count",
    "nbytes",
    "dtype",
    "bits",
    *BOUNDS,
    "rate",
)

# One pass does all replacing, so that a value which holds braces or a $ stays as it is.
_PART = re.compile(rf"^~[^/]*|{VARIABLE.pattern}|\{{(?P<name>[A-Za-z_]\w*)(?::(?P<separator>[^{{}}]+))?\}}")


def used_in(arguments: Sequence[str]) -> set[str]:
    return {match["name"] for argument in arguments for match in _PART.finditer(argument) if match["name"]}


def misused_in(argument: str) -> str | None:
    for match in _PART.finditer(argument):
        name, separator = match["name"], match["separator"]
        if separator and name not in SHAPES:
            return f"only a shape takes a separator; write {{{name}}}"
        if name in SHAPES and not separator and match[0] != argument:
            return f"inside {argument!r}, a shape needs a separator, as in {{{name}:x}}"
    return None


def values_describing(job: Job) -> Values:
    lengths = [str(length) for length in job.shape or (1,)]
    nx, ny, nz = xyz(job.shape)
    numbers = {"nx": nx, "ny": ny, "nz": nz, "ndim": len(lengths), "count": job.size}
    numbers |= {"nbytes": job.nbytes, "bits": 8 * job.dtype.itemsize}
    values: Values = {"shape": lengths, "shape_reversed": lengths[::-1], "dtype": job.dtype.name}
    values |= {"abs_bound": repr(job.abs_bound), "pw_rel_bound": repr(job.pw_rel_bound)}
    return values | {name: str(number) for name, number in numbers.items()}


def fill_in(arguments: Sequence[str], values: Mapping[str, str | list[str]]) -> list[str]:
    """A shape that stands alone becomes one argument for each axis."""

    def replace(match: re.Match[str]) -> str:
        if not match["name"]:
            return expand(match[0])
        value = values[match["name"]]
        return value if isinstance(value, str) else match["separator"].join(value)

    alone = {f"{{{name}}}": values[name] for name in SHAPES}
    return [each for argument in arguments for each in alone.get(argument) or [_PART.sub(replace, argument)]]


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('no shell splits this; write a list, as in [program, -i, "{input}"]')
    return list(map(_argument, value)) if isinstance(value, list) else value


def _argument(value: Any) -> Any:
    """Without quotes, YAML takes {input} for a mapping."""
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    return value


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from None
    return value


def _one_group(value: str) -> str:
    if re.compile(value).groups != 1:
        raise ValueError(r"it needs exactly one group, around the number, as in 'time: (\S+)'")
    return value


def _file_name(value: str) -> str:
    if value in ("", ".", "..") or re.search(r"[/{}]", value):
        raise ValueError("give a plain name, such as input.raw.gz; the file lies in the scratch folder")
    return value


_Arguments = Annotated[list[str], pydantic.Field(min_length=1), pydantic.BeforeValidator(_arguments)]
_Pattern = Annotated[str, pydantic.AfterValidator(_pattern)]
_NumberPattern = Annotated[_Pattern, pydantic.AfterValidator(_one_group)]
_FileName = Annotated[str, pydantic.AfterValidator(_file_name)]
_Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
_one_or_more = pydantic.BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)


class LaunchOptions(CodecOptions):
    """What the presets leave to the user."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    runs: Annotated[int, pydantic.Field(ge=1)] = 3
    scratch: str | None = None
    time_limit: Annotated[_Positive, pydantic.Field(le=10**6)] = 300


class CommandOptions(LaunchOptions):
    compress: _Arguments
    decompress: _Arguments | None = None
    decompress_needs_input: bool = False
    variables: dict[str, str] = {}  # noqa: RUF012
    environment: dict[str, str] = {}  # noqa: RUF012
    kind: Kind = Kind.ERROR_BOUNDED
    rate: _Positive = DEFAULT_RATE
    dtypes: Annotated[list[DtypeName], pydantic.Field(min_length=1), _one_or_more] | None = None
    dimensions: Annotated[list[pydantic.PositiveInt], pydantic.Field(min_length=1), _one_or_more] | None = (
        None
    )
    gpu_name: str | None = None

    input_file: _FileName = "input.raw"
    stream_file: _FileName | None = None
    output_file: _FileName | None = None

    compress_time_pattern: _NumberPattern | None = None
    decompress_time_pattern: _NumberPattern | None = None
    time_unit: TimeUnit | None = None
    size_pattern: _NumberPattern | None = None
    size_unit: SizeUnit = "bytes"
    violation_pattern: _Pattern | None = None

    @property
    def writes_stream(self) -> bool:
        return bool(self.decompress or self.stream_file or "stream" in used_in(self.compress))

    @property
    def writes_output(self) -> bool:
        return bool(self.decompress or self.output_file or "output" in used_in(self.compress))

    @property
    def file_names(self) -> dict[str, str]:
        stream, output = self.stream_file or "stream", self.output_file or "output.raw"
        return {"input": self.input_file, "stream": stream, "output": output}

    @pydantic.model_validator(mode="after")
    def _placeholders_have_values(self) -> Self:
        if taken := self.variables.keys() & set(PLACEHOLDERS):
            raise ValueError(f"the variable {min(taken)} has the name of a placeholder; rename it")
        arguments, known = [*self.compress, *(self.decompress or [])], [*PLACEHOLDERS, *self.variables]
        if unknown := used_in(arguments) - set(known):
            raise ValueError(f"unknown placeholder {{{min(unknown)}}}. {did_you_mean(min(unknown), known)}")
        for argument in arguments:
            if problem := misused_in(argument):
                raise ValueError(problem)
        if "rel_bound" in used_in(self.decompress or []) and not self.decompress_needs_input:
            raise ValueError("decompress cannot have {rel_bound}, which needs the data; use {abs_bound}")
        return self

    @pydantic.model_validator(mode="after")
    def _arguments_fit_the_kind(self) -> Self:
        needs = {Kind.ERROR_BOUNDED: BOUNDS, Kind.FIXED_RATE: ("rate",)}.get(self.kind, ())
        used = used_in([*self.compress, *(self.decompress or [])])
        if foreign := used & {*BOUNDS, "rate"} - set(needs):
            raise ValueError(f"{{{min(foreign)}}} has no value when kind is {self.kind}; change one of them")
        if "pw_rel_bound" in used and used & {"abs_bound", "rel_bound"}:
            raise ValueError("a case has one bound; give {pw_rel_bound} an entry of its own")
        if needs and not used_in(self.compress) & set(needs):
            wanted = " or ".join(f"{{{name}}}" for name in needs)
            raise ValueError(
                f"compress needs {wanted} when kind is {self.kind}; add it, or set kind: lossless"
            )
        return self

    @pydantic.model_validator(mode="after")
    def _results_can_be_had(self) -> Self:
        if (self.compress_time_pattern or self.decompress_time_pattern) and not self.time_unit:
            raise ValueError("a pattern for a time needs time_unit, such as ms or GiB/s")
        if not (self.writes_stream or self.size_pattern):
            raise ValueError("nothing gives the compressed size; use {stream}, stream_file or size_pattern")
        names = self.file_names
        # Otherwise the untouched input would pass for a stream, or for a perfect reconstruction.
        if names["stream"] in (names["input"], names["output"]) or (
            names["output"] == names["input"] and (not self.decompress or self.decompress_needs_input)
        ):
            raise ValueError("input_file, stream_file and output_file must differ")
        return self
