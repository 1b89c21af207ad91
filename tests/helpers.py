"""Checks and data that many tests share. They use NumPy alone, never the harness's own checker."""

import time

import numpy as np
import pytest

from compressors.arrays import move


def assert_within_bound(original, decoded, bound):
    original, decoded = move(original, "cpu"), move(decoded, "cpu")
    assert (decoded.shape, decoded.dtype) == (original.shape, original.dtype)
    finite = np.isfinite(original)
    np.testing.assert_array_equal(decoded[~finite], original[~finite])
    errors = np.abs(original[finite].astype(np.float64) - decoded[finite])
    assert np.all(errors <= bound), f"largest error {errors.max()} over {bound}"


def span(values):
    finite = values[np.isfinite(values)]
    return float(finite.max()) - float(finite.min())


def waves(shape, dtype="float32"):
    """A smooth field made by exact arithmetic alone, so that it is the same on every machine."""
    total = np.full(shape, 3.0)
    for axis, index in enumerate(np.indices(shape)):
        phase = (index + 5 * axis) % 46 / 23 - 1
        total += 4 * phase * (1 - np.abs(phase))
    return total.astype(dtype)


def compress_with_guard(plan, data):
    """The payload, after checking that nothing beyond the advertised maximum was written."""
    guard = 256
    buffer = move(np.full(plan.max_payload_bytes + guard, 0x5A, np.uint8), plan.job.device)
    plan.compress(move(data, plan.job.device), buffer[:-guard])
    size = plan.payload_size()
    assert size <= plan.max_payload_bytes
    assert (buffer[-guard:] == 0x5A).all()
    return buffer[:size].copy()


def decompress_with_guard(plan, payload):
    """The array on the host, after checking that nothing around it was written."""
    guard, job = 256, plan.job
    room = move(np.full(job.nbytes + 2 * guard, 0x5A, np.uint8), job.device)
    out = room[guard:-guard].view(job.dtype).reshape(job.shape)
    plan.decompress(move(payload, job.device), out)
    plan.wait()
    assert (room[:guard] == 0x5A).all()
    assert (room[-guard:] == 0x5A).all()
    return move(out, "cpu")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def in_full(*values):
    """Parameters that only `make test-all` tries."""
    return [pytest.param(each, marks=pytest.mark.full) for each in values]
