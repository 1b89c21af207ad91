"""The real `sdrbench` package against local files, and against a server on the loopback interface."""

import hashlib
import io
import pickle
import socket
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import sdrbench
from numpy.testing import assert_array_equal
from rich.console import Console

from harness.cli.listing import fetch_dataset, list_datasets
from harness.data import resolve_fields, sdrbench_sets
from harness.errors import UsageError
from harness.run.planning import plan_sweep
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import load_sweep

PEAKS = "{name: exafel/assembled, fields: nPeaks}"
GETADDRINFO = socket.getaddrinfo


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Puts a sparse file with a published file's name and size under SDRBENCH_DATA."""
    root = tmp_path / "untarred"
    root.mkdir()
    monkeypatch.setenv("SDRBENCH_DATA", str(root))

    def sparse_file(dataset, field):
        published = sdrbench.dataset(dataset).field(field)
        with (root / published.filename).open("wb") as file:
            file.truncate(published.nbytes)
        return root / published.filename

    return sparse_file


@pytest.fixture
def genuine(place, monkeypatch):
    """A small local file, whose checksum the catalogue is made to expect."""
    path = place("exafel/assembled", "nPeaks")
    np.arange(130, dtype="<i8").tofile(path)
    listed = sdrbench.catalog()["datasets"]["exafel"]["variants"]["assembled"]["files"]
    record = next(each for each in listed if each["path"].endswith(path.name))
    monkeypatch.setitem(record, "sha256", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


def describe(**keys):
    return {field.name: field for field in resolve_fields(DatasetEntry(**keys), None)}


@pytest.mark.parametrize("name", ["hurricane", "Hurricane-ISABEL"])
def test_hurricane_is_its_13_physical_fields_with_the_credit(name):
    found = describe(name=name)
    assert len(found) == 13
    assert not any("log10" in each for each in found)
    assert found["P"].shape == (100, 500, 500)
    assert "courtesy of NCAR" in found["P"].citation
    assert list(describe(name=name, fields="CLOUD_log10")) == ["CLOUD_log10"]


def test_variants_variables_and_steps():
    assert list(describe(name="hurricane/P", steps=[1, 48])) == ["P/01", "P/48"]
    assert len(describe(name="s3d", fields="CH4")) == 5
    assert describe(name="cesm-atm/3d")["CLOUD"].shape == (26, 1800, 3600)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "nyx/logs"}, "Did you mean 'log'"),
        ({"name": "nyx", "shape": 8}, "shape does not apply to nyx"),
        ({"name": "nyx", "steps": 1}, "steps does not apply to nyx"),
        ({"name": "hurricane/P", "steps": 49}, "no step 49"),
        ({"name": "xgc/adios"}, "no plain arrays"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(UsageError, match=message):
        describe(**keys)


def test_a_file_with_the_right_checksum_is_real(genuine, fields, caplog):
    field = pickle.loads(pickle.dumps(fields(PEAKS)["nPeaks"]))
    assert field.origin == "real"
    assert_array_equal(field.load("cpu"), np.arange(130))
    assert not caplog.text


@pytest.mark.parametrize("extra", ["", "mirror: 100x500x501"])
def test_a_file_with_only_the_right_name_and_size_is_never_real(place, fields, caplog, extra):
    path = place("hurricane-isabel", "P")
    assert fields(f"{{name: hurricane, fields: P, {extra}}}")["P"].origin == "unverified"
    assert f"{path} fails SDRBench's SHA-256" in caplog.text


@pytest.mark.parametrize(("name", "field"), [("qmcpack", "einspline"), ("s3d", "O2/1.1000E-03")])
def test_derived_layouts_are_read_as_the_package_defines_them(tmp_path, name, field):
    source = describe(name=name, fields=field)[field].source
    stored = np.arange(11 * 2 * 3 * 4, dtype=source.file.dtype).reshape(11, 2, 3, 4)
    expected = stored.transpose(source.file.transpose) if name == "qmcpack" else stored[source.file.index]
    stored.tofile(tmp_path / source.file.filename)
    sizes = {"shape": expected.shape, "file_shape": stored.shape, "nbytes": stored.nbytes}
    small = replace(source.file, roots=(str(tmp_path),), **sizes)
    assert_array_equal(small.load(), expected)
    assert_array_equal(replace(source, file=small).read("cpu"), expected, strict=True)


def test_a_file_in_the_packages_cache_is_found(genuine, fields, monkeypatch):
    dataset = sdrbench.dataset("exafel/assembled")
    repository = sdrbench.cache_dir() / "hf" / f"datasets--{dataset.repo.replace('/', '--')}"
    cached = repository / "snapshots" / dataset.revision / dataset.field("nPeaks").path
    cached.parent.mkdir(parents=True)
    genuine.rename(cached)
    monkeypatch.delenv("SDRBENCH_DATA")
    assert sdrbench.dataset("exafel/assembled").field("nPeaks").download() == cached
    assert fields(PEAKS)["nPeaks"].origin == "real"


def test_data_that_cannot_be_had_stops_the_run_with_the_fix(fields):
    with pytest.raises(UsageError, match=r"(?s)gpress fetch nyx/original.*SDRBENCH_DATA.*generated nyx-like"):
        fields("nyx")


def test_a_mistyped_data_folder_is_not_answered_with_a_download(fields, monkeypatch, tmp_path):
    monkeypatch.setenv("SDRBENCH_DATA", str(tmp_path / "typo"))
    with pytest.raises(UsageError, match="typo, which is not a folder"):
        fields("nyx")


def test_nothing_is_downloaded_until_the_whole_sweep_is_checked(fields):
    with pytest.raises(UsageError, match="there is no file"):
        fields("nyx, {path: absent.npy}")


def test_fetch_states_the_size_first():
    output = io.StringIO()
    with pytest.raises(UsageError, match="could not be downloaded"):
        fetch_dataset("nyx", None, Console(file=output))
    assert "3.2 GB must be downloaded" in output.getvalue()


def test_fetch_checks_what_is_here(genuine):
    output = io.StringIO()
    fetch_dataset("exafel/assembled", ["nPeaks"], Console(file=output))
    assert "matches SDRBench's checksums" in output.getvalue()
    genuine.write_bytes(bytes(1040))
    with pytest.raises(UsageError, match="checksum is wrong for nPeaks"):
        fetch_dataset("exafel/assembled", ["nPeaks"], Console(file=output))


def test_the_listing_shows_origin_presence_and_size(place):
    place("nyx", "baryon_density")
    place("qmcpack", "einspline")
    rows = {row[0]: row[2:] for row in list_datasets().rows}
    assert rows["nyx"] == ["real", "1 of 6 files", "512x512x512", "6", "3.2 GB"]
    assert [rows[name][1] for name in ("hurricane", "qmcpack/original")] == ["no", "yes"]
    assert rows["nyx-like"][0] == "generated"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("workloads: spm", "Did you mean 'spmm'"), ("report: {plane: {index: 512}}", "index is 512")],
)
def test_every_mistake_is_found_before_any_download(tmp_path, monkeypatch, mistake, message):
    monkeypatch.setattr(sdrbench.Field, "download", lambda *_, **__: pytest.fail("it began to download"))
    (tmp_path / "sweep.yaml").write_text(f"datasets: nyx\ncodecs: cuszp\nbounds: {{abs: 1}}\n{mistake}")
    with pytest.raises(UsageError, match=message):
        plan_sweep(load_sweep(str(tmp_path / "sweep.yaml")))


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.bodies["archive" if self.path.startswith("/archive") else "mirror"]
        if body == "silent":
            self.server.closing.wait()
            return b""
        self.send_response(503 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", self.server.etag)
        self.send_header("X-Repo-Commit", sdrbench.dataset("exafel").revision)
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(genuine, monkeypatch):
    """Stands for both of the package's sources. A body of None is an outage."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(genuine, genuine.name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = {"mirror": genuine.read_bytes(), "archive": packed.getvalue()}
        server.etag, server.closing = hashlib.sha256(genuine.read_bytes()).hexdigest(), threading.Event()
        url = f"http://127.0.0.1:{server.server_port}"
        variant = sdrbench.catalog()["datasets"]["exafel"]["variants"]["assembled"]
        monkeypatch.setitem(variant, "archive", {"url": f"{url}/archive.tar.gz"})
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.delenv("SDRBENCH_DATA")
        monkeypatch.setenv("no_proxy", "*")
        refuse = socket.getaddrinfo
        monkeypatch.setattr(
            socket,
            "getaddrinfo",
            lambda *where: (GETADDRINFO if where[:2] == server.server_address else refuse)(*where),
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize("down", ["mirror", "archive"])
def test_a_download_comes_from_the_source_that_answers_and_is_found_under_a_tilde(
    server, load, monkeypatch, tmp_path, down
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SDRBENCH_CACHE", "~/x")
    server.bodies[down] = None
    assert_array_equal(load(PEAKS), np.arange(130))
    assert (tmp_path / "home" / "x" / ("globus" if down == "mirror" else "hf")).is_dir()
    assert not Path("~").exists()


@pytest.mark.parametrize(("state", "cause"), [("silent", "did not answer"), (None, "503")])
def test_with_no_network_the_retrying_libraries_are_not_called(server, fields, monkeypatch, state, cause):
    assert 2 * sdrbench_sets._PATIENCE < 20
    monkeypatch.setattr(sdrbench_sets, "_PATIENCE", 0.1 if state else 60)
    monkeypatch.setattr(sdrbench.Field, "download", lambda *_, **__: pytest.fail("it began to download"))
    server.bodies = dict.fromkeys(server.bodies, state)
    with pytest.raises(UsageError, match=f"(?s){cause}.*gpress fetch exafel/assembled"):
        fields(PEAKS)


@pytest.mark.parametrize("named_by_checksum", [True, False])
def test_removing_the_file_that_a_corrupt_download_names_fixes_it(server, fields, caplog, named_by_checksum):
    sound, server.bodies["mirror"] = server.bodies["mirror"], bytes(1040)
    server.etag = server.etag if named_by_checksum else "0" * 40
    assert fields(PEAKS)["nPeaks"].origin == "unverified"
    (named,) = (record.args[0] for record in caplog.records if "fails SDRBench's" in record.msg)
    named.unlink()
    server.bodies["mirror"] = sound
    assert fields(PEAKS)["nPeaks"].origin == "real"
