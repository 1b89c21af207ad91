"""The one verifier of a round trip, for sweeps, workloads, files and `gpress check`.

Errors are in float64, and are computed where the arrays live.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from compressors.arrays import Array, address_of, array_module, as_bytes, as_real, device_of, is_narrow
from compressors.bounds import Bound, ValueRange, survey_range
from compressors.codec import Kind
from compressors.cuda.reduction import launch_reduction, reduce_by_warps
from compressors.errors import InputChangedError, PayloadOverflowError
from compressors.parallel import cut, map_in_threads
from compressors.plan import Plan

_KERNELS = Path(__file__).with_name("cuda")
_CPU_BATCH = 2**16  # stays in the cache
_SAFE_TO_SQUARE = 1e100
_STALE_BYTE = 0xA5


@dataclass(frozen=True)
class Quality:
    max_error: float
    """Infinite if a NaN or an infinity appeared, vanished or changed sign."""
    nrmse: float
    identical: bool
    """Bit for bit."""
    max_pw_rel_error: float = 0.0
    """The largest |x − y| / |x|, rounded up, so that comparing it with a bound is exact. Infinite if a zero
    was lost."""
    sign_change_share: float = 0.0
    """Of the finite values, those that changed sign, became zero or stopped being zero."""

    @property
    def psnr(self) -> float:
        return -20 * math.log10(self.nrmse) if self.nrmse else math.inf

    def violation(self, kind: Kind, bound: Bound | None) -> str:
        """How this breaks what a codec of that kind guarantees; empty if it does not."""
        error = self.max_error
        if kind is Kind.LOSSLESS:
            return "" if self.identical else f"the bits differ, and values by up to {error:.3g}"
        if error == math.inf:
            return "a NaN or an infinity appeared, vanished or changed"
        if pointwise := bound and bound.mode == "pw_rel":
            error = self.max_pw_rel_error
        if bound is None or error <= bound.value:
            return ""
        if error == math.inf:
            return "a zero, or a value next to it, came back as another value"
        if not bound.value:
            return f"an error of {error:.3g} at a bound of 0"
        excess = (error - bound.value) / bound.value
        amount = f"{100 * excess:.2g}% over" if excess < 0.1 else f"{1 + excess:.3g} times"
        return f"an error {amount} the {'pointwise ' if pointwise else ''}bound of {bound.value:.3g}"


class Verifier:
    """Watches the round trips of one array. A codec that breaks the interface raises ContractError."""

    def __init__(self, data: Array) -> None:
        self.data, self._digest = data, int(digest(data))
        self.value_range, self.range_doubt = survey_range([data])

    def compress(self, plan: Plan, buffer: Array) -> Array:
        plan.settle()
        plan.compress(self.data, buffer)
        return self.take_payload(plan, buffer)

    def take_payload(self, plan: Plan, buffer: Array) -> Array:
        """Of the plan's last call. A decoder that reads past the reported size finds nothing there."""
        size = checked_payload_size(plan)
        _finish_all_streams(plan)
        self.check_input()
        buffer[size:] = _STALE_BYTE
        return buffer[:size]

    def decompress(self, reader: Plan, payload: Array, out: Array) -> Array:
        """Returns `out`. `reader` should be of a new codec, which can know nothing but the payload."""
        decode_over_wrong_values(reader, payload, out, self.data)
        self.check_input()
        return out

    def compare(self, decoded: Array) -> Quality:
        return compare(self.data, decoded, self.value_range)

    def check_input(self) -> None:
        if int(digest(self.data)) != self._digest:
            raise InputChangedError("the codec changed its input")


def checked_payload_size(plan: Plan) -> int:
    size = int(plan.payload_size())
    if not 0 <= size <= plan.max_payload_bytes:
        raise PayloadOverflowError(
            f"it reports {size} bytes, but max_payload_bytes is {plan.max_payload_bytes}"
        )
    return size


def fill_with_wrong_values(out: Array, original: Array) -> None:
    """A value that the decoder skips then cannot pass."""
    xp = array_module(device_of(out))
    if out.dtype.kind == "f" and not is_narrow(out.dtype):
        out.fill(np.nan)
        xp.copyto(out, out.dtype.type(0), where=xp.isnan(original))
    else:
        xp.invert(as_bytes(original), out=as_bytes(out))


def decode_over_wrong_values(reader: Plan, payload: Array, out: Array, original: Array) -> None:
    fill_with_wrong_values(out, original)
    before = int(digest(payload))
    reader.settle()
    reader.decompress(payload, out)
    reader.wait()
    if int(digest(payload)) != before:
        raise InputChangedError("decompressing changed the payload")


def _finish_all_streams(plan: Plan) -> None:
    if plan.job.device == "gpu":
        array_module("gpu").cuda.Device().synchronize()


def digest(array: Array) -> Any:
    """A checksum that depends on the values' order. On the GPU it is only queued: `int()` waits for it."""
    raw = as_bytes(array)
    if device_of(raw) == "cpu":
        return zlib_ng.crc32(raw)
    total = array_module("gpu").zeros((), np.uint64)
    if raw.size:
        words = raw.view(f"u{math.gcd(8, raw.size, address_of(raw))}")
        launch_reduction(_KERNELS / "digest.cu", words, (), total)
    return total


def wrong_values(
    original: NDArray[Any], decoded: NDArray[Any], kind: Kind, bound: Bound | None
) -> NDArray[np.bool_]:
    """Value by value, what `Quality.violation` finds of the whole."""
    if kind is Kind.LOSSLESS:
        return _changed(original, decoded)
    original, decoded = as_real(original), as_real(decoded)
    limit = bound.value if bound else np.finfo(np.float64).max
    measure = _shares if bound and bound.mode == "pw_rel" else _errors
    before, after, wrong = original.reshape(-1), decoded.reshape(-1), np.empty(original.size, bool)
    map_in_threads(
        lambda part: np.greater(measure(before[part], after[part]), limit, out=wrong[part]),
        cut(original.size, _CPU_BATCH),
    )
    return wrong.reshape(original.shape)


def has_wrong_values(original: Array, decoded: Array, kind: Kind, bound: Bound | None) -> bool:
    """Whether `wrong_values` would find any, for arrays on either device."""
    if device_of(original) == "cpu":
        return bool(wrong_values(original, decoded, kind, bound).any())
    return bool(compare(original, decoded, ValueRange(0, 0)).violation(kind, bound))


def finite_span(values: Array) -> ValueRange | None:
    """The ends of a contiguous array of floats, if all its values are finite."""
    if device_of(values) == "gpu":
        values = reduce_by_warps(_KERNELS / "span.cu", 2, values)
        low, high = values[:, 0].min(), values[:, 1].max()
    else:
        low, high = values.min(), values.max()
    return ValueRange(float(low), float(high)) if np.isfinite([low, high]).all() else None


def compare(original: Array, decoded: Array, value_range: ValueRange) -> Quality:
    original, decoded = as_real(original), as_real(decoded)
    half_range = value_range.scaled(0.5)  # the whole might overflow
    scale = half_range or 1.0
    max_error, max_share, squares, finite, changed, sign_changes = _sums(original, decoded, scale)
    rest = not changed, max_share, sign_changes / (finite or 1)
    if not half_range or max_error in (0, math.inf):
        return Quality(max_error, math.inf if max_error else 0.0, *rest)
    if not 1 / _SAFE_TO_SQUARE < max_error / scale < _SAFE_TO_SQUARE:
        scale = max_error
        squares = _sums(original, decoded, scale)[2]
    return Quality(max_error, math.sqrt(squares / finite) * (scale / half_range) / 2, *rest)


def _sums(original: Array, decoded: Array, scale: float) -> list[float]:
    """The largest error and error / |x|; the sum of (error / scale)²; and how many values are finite, have
    changed, and have changed sign."""
    if device_of(original) == "gpu":
        # CuPy's own kernels would flush float32 subnormals to zero, and so miss errors among them.
        rows = reduce_by_warps(_KERNELS / "quality.cu", 6, original, decoded, np.float64(scale))
    else:
        before, after, parts = original.reshape(-1), decoded.reshape(-1), cut(original.size, _CPU_BATCH)
        rows = np.array([_sums_on_cpu(before[part], after[part], scale) for part in parts])
    with np.errstate(over="ignore"):
        return [*map(float, rows[:, :2].max(axis=0)), *map(float, rows[:, 2:].sum(axis=0))]


@np.errstate(all="ignore")
def _sums_on_cpu(before: NDArray[Any], after: NDArray[Any], scale: float) -> tuple[Any, ...]:
    errors, finite = _errors(before, after), np.isfinite(before)
    rough = errors / np.abs(before, dtype=np.float64)
    # Only those that can be the largest are worked out exactly. 0 / 0 and all that is not finite give NaN.
    near = ~(rough < np.fmax.reduce(rough) * (1 - 2**-50)) & (errors > 0)
    other_side = ((before > 0) != (after > 0)) | ((before < 0) != (after < 0))
    return (
        errors.max(),
        _shares(before[near], after[near]).max(initial=0),
        np.square(errors / scale).sum(),
        np.count_nonzero(finite),
        np.count_nonzero(_changed(before, after)),
        np.count_nonzero(other_side & finite),
    )


@np.errstate(all="ignore")
def _errors(before: NDArray[Any], after: NDArray[Any]) -> NDArray[np.float64]:
    """As `distance` in quality.cu."""
    if before.dtype.kind != "f":  # float64 cannot hold every integer, so they are subtracted first
        distances: NDArray[Any] = np.maximum(before, after) - np.minimum(before, after)
        return distances.view(f"u{before.itemsize}").astype(np.float64)
    errors: NDArray[np.float64] = np.abs(np.subtract(before, after, dtype=np.float64))
    if (undefined := np.isnan(errors)).any():
        same = (before == after) | np.isnan(before) & np.isnan(after)
        errors[undefined] = np.where(same[undefined], 0, np.inf)
    return errors


@np.errstate(all="ignore")
def _shares(before: NDArray[Any], after: NDArray[Any]) -> NDArray[np.float64]:
    """Each error as a share of its value, rounded up. As `share` in quality.cu."""
    errors, sizes = _errors(before, after), np.abs(before, dtype=np.float64)
    # The subtraction was exact unless the error is over half of the value.
    errors = _up_where((errors > 0) & (sizes - errors > np.abs(after, dtype=np.float64)), errors)
    shares = errors / sizes
    fractions, exponents = np.frexp(sizes)  # so that nothing below overflows or underflows
    shares = _up_where(_product_is_below(shares, fractions, np.ldexp(errors, -exponents)), shares)
    return np.where(errors == 0, 0, np.where(np.isnan(shares), np.inf, shares))


def _up_where(chosen: NDArray[np.bool_], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The next float64, for values that are not negative."""
    return np.asarray(values.view(np.int64) + chosen).view(np.float64)


def _product_is_below(a: NDArray[Any], b: NDArray[Any], near: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether a × b < near, exactly, by Dekker's product: NumPy has no fused multiply-add."""
    a_high, b_high = (split - (split - each) for each in (a, b) for split in [each * (2**27 + 1)])
    a_low, b_low, product = a - a_high, b - b_high, a * b
    rounding = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return np.asarray(rounding < near - product)


def _changed(before: NDArray[Any], after: NDArray[Any]) -> NDArray[np.bool_]:
    if before.dtype.kind == "c":
        return _changed(before.real, after.real) | _changed(before.imag, after.imag)
    return np.asarray(before.view(f"u{before.itemsize}") != after.view(f"u{before.itemsize}"))
