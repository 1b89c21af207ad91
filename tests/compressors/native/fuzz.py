"""Tries the native codecs on random cases, for as long as you like.

    python -m tests.compressors.native.fuzz [damage|limits|streams] [--device gpu] [--seconds 60]

`make fuzz` runs each on the C++ under AddressSanitizer and UBSan.

damage  Feeds the decoders damaged payloads, as a valid checksum or the device would let through. They may
        raise StreamError or give wrong values. Under compute-sanitizer, reads out of bounds show too.
limits  Aims arrays at the limits of the formats. The bound must hold. The payload and the decoded bits must
        be those of the NumPy code, or with --device gpu, those of the CPU.
streams Feeds the C interface whole streams that are forged behind a valid checksum.

A failure names its seed. To repeat it, give that as --seed, with --seconds 0.
"""

import argparse
import faulthandler
import itertools
import multiprocessing
import sys
import time
import traceback
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import compressors
from compressors.arrays import array_module, move
from compressors.native import library
from compressors.stream import container
from tests.compressors.native import c_interface
from tests.compressors.native.inputs import DTYPES, SETTINGS, prepare, shapes_for, varied_fields
from tests.compressors.native.limits import case_of, check_case
from tests.compressors.native.test_frozen import FROZEN, READ_ONLY
from tests.helpers import compress_with_guard, decompress_with_guard

TARGETS = [
    (setting, dtype, shape)
    for setting in SETTINGS
    for dtype in DTYPES
    for shape in shapes_for(setting).values()
]
EDGE_WORDS = np.uint32([0, 1, 0x3FF, 0xFFFF, 2**30, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1])
BOUNDS = [0.0, 5e-324, 1e-38, 1e-3, 1e38, sys.float_info.max]
HANG_SECONDS = 60


def place(rng, size):
    """Half of the time near the start, where the indices and the first headers are."""
    return int(rng.integers(min(size, 64) if rng.random() < 0.5 else size))


def flip_a_bit(rng, words):
    words[place(rng, words.size)] ^= np.uint32(1 << int(rng.integers(32)))
    return words


def scatter_bytes(rng, words):
    count = int(rng.choice([1, 3, words.size // 5 + 1]))
    words.view(np.uint8)[rng.integers(words.nbytes, size=count)] = rng.integers(256, size=count)
    return words


def plant_an_edge_word(rng, words):
    words[place(rng, words.size)] = rng.choice(EDGE_WORDS)
    return words


def nudge_a_word(rng, words):
    start = place(rng, words.size)
    words[start : start + 1] += rng.integers(-4, 5, 1).astype(np.uint32)
    return words


def overwrite_a_run(rng, words):
    """Runs of zeros are endless unary codes."""
    run = words[place(rng, words.size) :][: int(rng.choice([2, 40, words.size]))]
    run[:] = rng.choice(EDGE_WORDS[[0, -1]]) if rng.random() < 0.7 else rng.integers(2**32, size=run.size)
    return words


def copy_a_run(rng, words):
    run = words[place(rng, words.size) :][: rng.integers(1, 200)]
    run[:] = np.roll(words, rng.integers(words.size))[: run.size]
    return words


def cut(rng, words):
    return words.view(np.uint8)[: int(rng.integers(words.nbytes)) // (unit := rng.choice([1, 4, 4])) * unit]


def lengthen(rng, words):
    return np.append(words, rng.choice(EDGE_WORDS, rng.integers(1, 300)))


DAMAGES = [
    *(flip_a_bit, scatter_bytes, plant_an_edge_word, nudge_a_word),
    *(overwrite_a_run, copy_a_run, cut, lengthen),
]


def damaged(rng, damage, payload):
    """Any bytes after its last whole word stay at its end."""
    words, rest = np.split(payload.copy(), [payload.size // 4 * 4])
    return np.append(damage(rng, words.view(np.uint32)).view(np.uint8), rest)


def outcome(plan, payload, region=None):
    try:
        if region is None:
            decompress_with_guard(plan, payload)
        else:
            plan.decompress_region(move(payload, plan.job.device), region)
            plan.wait()
    except compressors.StreamError:
        return "refused"
    return "decoded"


def fuzz_once(seed, device):
    """Successive seeds take the targets in turn. Returns the count of each outcome."""
    rng, (setting, dtype, shape) = np.random.default_rng(seed), TARGETS[seed % len(TARGETS)]
    fields = list(varied_fields(shape, dtype))
    _, data, bound = fields[rng.integers(len(fields))]
    plan = prepare(setting, shape, dtype, bound, device)
    sound = move(compress_with_guard(plan, data), "cpu")
    expected = decompress_with_guard(plan, sound).tobytes()

    outcomes = Counter()
    for damage in DAMAGES:
        payload = damaged(rng, damage, sound)
        region = tuple(slice(rng.integers(n), None, rng.integers(1, 4)) for n in shape)
        outcomes[outcome(plan, payload, region if rng.random() < 0.2 else None)] += 1
    # A sound payload under a wrong header: another bound, and another mode, dtype or shape.
    other, other_dtype, other_shape = TARGETS[rng.integers(len(TARGETS))]
    outcomes[outcome(prepare(setting, shape, dtype, rng.choice(BOUNDS), device), sound)] += 1
    outcomes[outcome(prepare(other, other_shape, other_dtype, bound, device), sound)] += 1

    assert decompress_with_guard(plan, sound).tobytes() == expected, "the damage outlived its call"
    if SETTINGS[setting][0] == "cuszi":  # nothing writes its first format now
        header, old = container.unpack((FROZEN / f"{rng.choice(READ_ONLY)}.gprs").read_bytes())
        plan = compressors.create("cuszi", **header.options).plan_for(header, header.bound, device)
        for damage in DAMAGES if device == "gpu" else [rng.choice(DAMAGES)]:
            outcomes[outcome(plan, damaged(rng, damage, old))] += 1
    return outcomes


def check_limits(seed, device):
    case = case_of(seed)
    check_case(case, device)
    return Counter({"million values": case.data.size / 1e6})


def forge_streams(seed, _):
    rng, paths = np.random.default_rng(seed), c_interface.frozen_streams()
    sound, outcomes = paths[seed % len(paths)].read_bytes()[:-4], Counter()
    for _ in range(50):
        forged = bytearray(sound)
        for at in rng.integers(min(len(sound), rng.choice([100, 250, 2**20])), size=rng.integers(1, 3)):
            forged[at] = rng.choice([*b'0123456789,[]"F', 0, 255, rng.integers(256)])
        forged = forged[: rng.integers(len(forged))] if rng.random() < 0.1 else forged
        try:
            c_interface.decode(forged + zlib.crc32(forged).to_bytes(4, "little"))
            outcomes["decoded"] += 1
        except compressors.CodecError:
            outcomes["refused"] += 1
    return outcomes


TESTS = {"damage": fuzz_once, "limits": check_limits, "streams": forge_streams}


def run_seeds(arguments, process):
    """One process's share, up to its first failure."""
    library.LIBRARY = arguments.library
    if (arguments.test, arguments.device) == ("damage", "gpu"):
        array_module("gpu").cuda.set_allocator(None)  # a pool hides the ends of arrays from the sanitizer
    counts, end = Counter(), time.monotonic() + arguments.seconds
    for seed in itertools.count(arguments.seed + process, arguments.processes):
        print(f"\rseed {seed}", end=" ", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        counts["cases"] += 1
        try:
            counts += TESTS[arguments.test](seed, arguments.device)
        except Exception:
            print(f"\nseed {seed} failed:\n{traceback.format_exc()}", flush=True)
            counts["failed"] += 1
        if counts["failed"] or time.monotonic() > end:
            break
    faulthandler.cancel_dump_traceback_later()
    return counts


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("test", nargs="?", choices=TESTS, default="damage")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first of successive ones")
    parser.add_argument("--library", type=Path, default=library.LIBRARY, help="another build of the C++")
    arguments = parser.parse_args(words)
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        others = [pool.submit(run_seeds, arguments, process) for process in range(1, arguments.processes)]
        counts = sum((other.result() for other in others), start=run_seeds(arguments, 0))
    print("\n" + ", ".join(f"{count:,.0f} {what}" for what, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
