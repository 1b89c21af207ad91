"""The `command` codec, with small programs that are written here."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import compressors
from compressors import CodecError, StreamError, UnavailableError
from compressors.bounds import Bound
from compressors.external.command.program import Printed, ProgramError
from compressors.stream.container import Header, pack
from harness.check.checker import Checker
from harness.check.round_trips import Verdict
from harness.errors import UsageError
from harness.run.worker import Worker
from tests.compressors.measuring import measure
from tests.harness.run.conftest import Project
from tests.helpers import waves

FIELD = waves((3, 4, 5))
COPY = {
    "compress": ["cp", "{input}", "{stream}"],
    "decompress": ["cp", "{stream}", "{output}"],
    "kind": "lossless",
}


def script(folder, name, body):
    (path := folder / name).write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def entry(**options):
    return json.dumps({"name": "command"} | options)


def test_script_with_windows_line_ends_is_named_as_such(tmp_path):
    tool = script(tmp_path, "tool", "true")
    tool.write_bytes(tool.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(ProgramError, match="Windows line end"):
        compressors.compress(FIELD, "command", **COPY | {"compress": [str(tool), "{input}", "{stream}"]})


def test_placeholders_and_no_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("WHERE", "a {nx} b")
    script(tmp_path, "tool", 'cp "$1" "$2"; shift 2; printf "%s\\n" "$@" "$MOOD" > arguments')
    arguments = """./tool, {input}, "{stream}", {shape}, "-l{shape_reversed:x}", {nx}, {ny}, {nz}, {ndim},
        {count}, {nbytes}, {dtype}, "f{bits}", {abs_bound}, {rel_bound}, {level}, 0.10, no,
        $WHERE/c, "; touch oops", '*'"""
    more = "variables: {level: 07}, environment: {MOOD: 1.50}"
    figures, _ = measure(
        tmp_path,
        np.arange(60, dtype="f4").reshape(3, 4, 5),
        f"{{name: command, compress: [{arguments}], {more}}}",
        "{abs: 59}",
    )
    assert (tmp_path / "arguments").read_text().splitlines() == [
        *("3", "4", "5", "-l5x4x3", "5", "4", "3", "3", "60", "240", "float32", "f32", "59.0", "1.0"),
        *("07", "0.10", "no", "a {nx} b/c", "; touch oops", "*", "1.50"),
    ]
    assert (figures["verified"], figures["compress"], figures["decompress"]) == (False, None, None)
    assert 240 < figures["compressed_bytes"] < 320


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [
        ("s", 4),
        ("ms", 4e-3),
        ("us", 4e-6),
        ("ns", 4e-9),
        ("GB/s", 2),
        ("MB/s", 2000),
        ("GiB/s", 1.8626451),
        ("MiB/s", 1907.3486),
        ("MiB/ms", 1.9073486),
    ],
)
def test_units(unit, seconds):
    printed = Printed("tool", b"took \x1b[1m4.0\x1b[0m\r\n")
    assert printed.seconds(r"took (\S+)", unit, 8 * 10**9) == [pytest.approx(seconds)]
    assert printed.size(r"took (\S+)", "ratio", 1000) == 250


@pytest.mark.parametrize("text", ["nan", "inf", "0.000", "-1", "1,5", "1e999"])
def test_a_figure_must_be_a_positive_number(text):
    with pytest.raises(ProgramError, match="needs a positive number"):
        Printed("tool", f"took {text}".encode()).seconds(r"took (\S+)", "s", 1)


def test_size_and_error_are_ours_whatever_it_prints(tmp_path):
    script(tmp_path, "tool", 'head -c 10 "$1" > "$2"; head -c 240 /dev/zero > "$3"; echo size 1, took 5')
    options = {"size_pattern": r"size (\d+)", "decompress_time_pattern": r"took (\d+)", "time_unit": "ms"}
    figures, _ = measure(
        tmp_path, FIELD, entry(compress=["tool", "{input}", "{stream}", "{output}", "{abs_bound}"], **options)
    )
    assert (figures["status"], figures["verified"], figures["max_error"]) == ("violated", True, FIELD.max())
    assert figures["compressed_bytes"] == Header(
        "command", {}, FIELD.shape, FIELD.dtype, Bound("abs", 0.01)
    ).stream_size(10)
    assert (figures["compress"], figures["decompress"].samples) == (None, 3)


def test_decoder_cannot_see_the_input(tmp_path):
    with pytest.raises(ProgramError, match=r"cp exited with status 1.*input\.raw"):
        measure(tmp_path, FIELD, entry(**COPY | {"decompress": ["cp", "{input}", "{output}"]}))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo out of memory >&2; exit 3", "tool exited with status 3. It ended with: out of memory"),
        ("kill -SEGV $$", "died of signal 11"),
        ("exec sleep 60", "passed its time_limit of 1 s"),
        ('touch "$1.z"', "wrote no output.raw; its scratch folder holds output.raw.z, stream"),
        ('echo abc > "$1"', "wrote 4 bytes of output for an array of 240"),
    ],
)
def test_failures_name_their_cause_and_leave_no_files(tmp_path, body, message):
    script(tmp_path, "tool", body)
    (tmp_path / "room").mkdir()
    with pytest.raises(ProgramError, match=message):
        measure(
            tmp_path,
            FIELD,
            entry(**COPY | {"decompress": ["./tool", "{output}"], "scratch": "room", "time_limit": 1}),
        )
    assert not os.listdir(tmp_path / "room")


def test_scratch_is_removed_after_a_kill(tmp_path, tmp_path_factory):
    killer = script(tmp_path_factory.mktemp("tools"), "killer", "kill -9 -$PPID")
    options = COPY | {"compress": [str(killer)], "scratch": str(tmp_path)}
    code = f"import compressors; compressors.compress([1.0], 'command', **{options})"
    assert subprocess.run([sys.executable, "-c", code], start_new_session=True).returncode == -9
    deadline = time.monotonic() + 30
    while os.listdir(tmp_path):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compress": "cp {input} {stream}"}, "no shell splits this"),
        ({"compress": ["cp", "{inptu}"]}, "unknown placeholder {inptu}. Did you mean 'input'"),
        ({"compress": ["cp", "-l{shape}"]}, "needs a separator"),
        ({"compress": ["cp", "{nx:3d}"]}, "only a shape takes a separator"),
        ({"kind": "error-bounded"}, "compress needs {abs_bound} or {rel_bound}"),
        ({"compress": ["cp", "{rate}"]}, "{rate} has no value when kind is lossless"),
        ({"decompress": ["cp", "{rel_bound}"]}, "decompress cannot have"),
        ({"compress_time_pattern": "took (.*)"}, "needs time_unit"),
        ({"size_pattern": "size .*"}, "exactly one group"),
        ({"size_pattern": "size ("}, "no regular expression"),
        ({"stream_file": "../x"}, "give a plain name"),
        ({"stream_file": "input.raw"}, "must differ"),
        ({"decompress": None, "output_file": "input.raw"}, "must differ"),
        ({"decompress": None, "compress": ["cp"]}, "nothing gives the compressed size"),
        ({"variables": {"input": "x"}}, "name of a placeholder"),
    ],
)
def test_mistakes_are_refused_when_the_sweep_is_loaded(tmp_path, options, message):
    with pytest.raises(UsageError, match=rf"codecs\[0\] \(command\): .*{message}"):
        measure(tmp_path, FIELD, entry(**COPY | options))


def test_what_is_missing_here_makes_it_unavailable(tmp_path):
    (tmp_path / "plain").touch()
    for options, message in (
        ({"compress": ["no-such-tool"]}, "no no-such-tool on PATH"),
        ({"decompress": [str(tmp_path / "plain")]}, "not executable"),
        ({"compress": ["$NOT_SET/tool"]}, "environment variable NOT_SET"),
        ({"scratch": str(tmp_path / "absent")}, "scratch must be a folder"),
    ):
        with pytest.raises(UnavailableError, match=message):
            compressors.create("command", **COPY | options).choose_device()


def test_a_stream_never_supplies_a_program():
    stream = compressors.compress(FIELD, "command", **COPY)
    np.testing.assert_array_equal(compressors.decompress(stream, **COPY), FIELD)
    with pytest.raises(CodecError, match="needs the option compress"):
        compressors.decompress(stream)
    with pytest.raises(StreamError, match="never takes from a stream"):
        compressors.decompress(pack(Header("command", COPY, (1,), np.dtype("f4"), None), bytes(4)))


def test_version_covers_scripts_and_own_libraries(tmp_path):
    def build(answer):
        (tmp_path / "kernel.c").write_text(f"int kernel(void) {{ return {answer}; }}")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", "libkernel.so", "kernel.c"], cwd=tmp_path, check=True)

    if not all(map(shutil.which, ("cc", "ldd"))):
        pytest.skip("needs a C compiler and ldd")
    build(0)
    (tmp_path / "main.c").write_text("int kernel(void); int main(void) { return kernel(); }")
    subprocess.run(
        ["cc", "-o", "tool", "main.c", "-L.", "-lkernel", "-Wl,-rpath,$ORIGIN"], cwd=tmp_path, check=True
    )
    (tmp_path / "settings").write_text("fast")
    codec = compressors.create("command", **COPY | {"compress": ["./tool", "settings"]})
    codec.folder = tmp_path
    versions = [codec.version]
    build(1)
    versions.append(codec.version)
    (tmp_path / "settings").write_text("slow")
    assert len({*versions, codec.version}) == 3


def test_check_judges_the_output_or_says_that_there_is_none():
    with Worker() as worker:
        checker = Checker(worker, 60, worker)

        def verdicts(*options):
            subject = checker.find(
                "command", ["kind=lossless", "dtypes=float32", "dimensions=1", *options], None
            )
            return {name: verdict for name, (verdict, _) in checker.check(subject)}

        zeroing = verdicts(
            "compress=[cp, {input}, {stream}]", "decompress=[truncate, -s, {nbytes}, {output}]"
        )
        silent = verdicts("compress=[cp, {input}, {stream}]")
    assert zeroing["ordinary fields"] is Verdict.FAILS
    assert set(silent.values()) == {Verdict.DOES_NOT_APPLY}


@pytest.mark.full
def test_whole_run_with_gzip_on_a_foreign_gpu(tmp_path):
    project = Project(tmp_path)
    project.write(
        """{name: command, kind: lossless, compress: [gzip, "-{level}", {input}],
        decompress: [gzip, -d, {stream}], stream_file: input.raw.gz, output_file: input.raw,
        variables: [{level: 1}, {level: 9}], gpu_name: Radeon},
        upstream-fsz""",
        more="bounds: {abs: 0.01}\nreport: {figures: []}",
    )
    project.environment.pop("GPRESS_FSZ", None)
    project.run()
    fast, best, absent = (
        json.loads(line) for line in (project.out / "results.jsonl").read_text().splitlines()
    )
    assert (best["status"], best["label"], best["verified"], best["max_error"]) == ("ok", "gzip", True, 0)
    assert (best["device"], best["device_name"], best.get("copy_gb_s")) == ("gpu", "Radeon", None)
    assert best["compressed_bytes"] < fast["compressed_bytes"] < fast["original_bytes"]
    assert absent["status"] == "skipped"
    assert "$GPRESS_FSZ" in absent["reason"]


def test_constant_field_is_skipped_by_a_program_that_takes_a_relative_bound(tmp_path):
    figures, _ = measure(
        tmp_path,
        np.ones(9, "f4"),
        entry(compress=["echo", "{input}", "{stream}", "{rel_bound}"]),
        "{rel: 1e-3}",
    )
    assert figures["status"] == "skipped"
    assert "constant field" in figures["reason"]
