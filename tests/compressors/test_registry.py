import importlib

import numpy as np
import pytest

import compressors
from compressors import registry

PLUGIN = """
import zlib
import numpy as np
from compressors import HostCodec, Kind

class Zlib(HostCodec):
    kind = Kind.LOSSLESS
    def encode(self, data, job): return zlib.compress(data)
    def decode(self, payload, job): return np.frombuffer(zlib.decompress(payload), job.dtype)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with these entry points on the path, as pip would."""

    def install(entries):
        (tmp_path / "toy_plugin.py").write_text(PLUGIN)
        info = tmp_path / "toy-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[gpress.codecs]\n{entries}\n")
        monkeypatch.syspath_prepend(tmp_path)
        importlib.invalidate_caches()
        registry._entries.cache_clear()

    yield install
    registry._entries.cache_clear()


def test_plugin_works_like_a_built_in_codec(install):
    install("toy = toy_plugin:Zlib")
    data = np.arange(600, dtype="i2").reshape(20, 30) // 7
    stream = compressors.compress(data, "toy")
    assert "toy" in compressors.names()
    assert len(stream) < data.nbytes
    np.testing.assert_array_equal(compressors.decompress(stream), data, strict=True)
    with pytest.raises(compressors.CodecError, match="takes no bound"):
        compressors.compress(data, "toy", abs_bound=1)


def test_duplicate_name_is_an_error(install):
    install("cuszp = toy_plugin:Zlib")
    with pytest.raises(compressors.CodecError, match="registered by both toy and gpress"):
        compressors.create("cuszp")


def test_broken_plugin_is_listed_with_its_error_and_harms_no_other(install):
    from harness.cli.listing import list_codecs

    install("broken = no_such_module:Codec\nodd = toy_plugin:zlib")
    rows = {row[0]: row[-1] for row in list_codecs().rows}
    assert "No module named 'no_such_module'" in rows["broken"]
    assert "not a subclass" in rows["odd"]
    assert rows["cuszp"].startswith("runs on")
