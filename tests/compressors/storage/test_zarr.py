import json
import pickle
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import xarray
import zarr

import compressors
from compressors.storage import ZarrCodec
from tests.compressors.storage.stores import stored
from tests.helpers import assert_within_bound, in_full, waves

DATA, CHUNKS = waves((7, 37, 45)), (4, 32, 32)


@pytest.mark.parametrize("zarr_format", [*in_full(2), 3])
def test_xarray_writes_with_dask_and_reads_without_an_import(zarr_format, tmp_path):
    masked = np.where(DATA > 4.5, np.nan, DATA)
    data = xarray.Dataset({"T": (tuple("zyx"), masked), "S": (tuple("zyx"), DATA.astype("f8"))})
    settings = {"T": {"abs_bound": 1e-2, "fill_value": -999}, "S": {"mode": "lossless"}}
    encoding = {
        name: {"serializer": ZarrCodec("cuszp", **each), "compressors": None}
        if zarr_format == 3
        else {"compressors": [numcodecs.get_codec({"id": "gpress", **each})]}
        for name, each in settings.items()
    }
    encoding["T"]["_FillValue"] = -999
    chunked = data.chunk(dict(zip("zyx", CHUNKS, strict=True)))
    chunked.to_zarr(tmp_path / "a.zarr", encoding=encoding, zarr_format=zarr_format, consolidated=False)
    script = (
        "import numpy, xarray; data = xarray.open_zarr('a.zarr', consolidated=False);"
        "numpy.savez('read.npz', **{name: each.values for name, each in data.items()})"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    read = np.load(tmp_path / "read.npz")
    assert_within_bound(masked, read["T"], 1e-2)
    assert np.nanmax(np.abs(read["T"] - masked)) > 0
    assert_within_bound(DATA.astype("f8"), read["S"], 0)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_write_once_is_not_inherited(zarr_format, tmp_path, monkeypatch):
    keywords = {"codec": "cuszi", "abs_bound": 1e-2, "write_once": True}
    encoding = (
        {"serializer": ZarrCodec(**keywords), "compressors": None}
        if zarr_format == 3
        else {"compressors": [numcodecs.get_codec({"id": "gpress", **keywords})]}
    )
    data = xarray.Dataset({"T": (tuple("zyx"), DATA)}).chunk(z=4)
    how = {"zarr_format": zarr_format, "consolidated": False}
    delayed = data.to_zarr(tmp_path / "a", encoding={"T": encoding}, compute=False, **how)
    pickle.loads(pickle.dumps(delayed)).compute()  # as for a worker of dask's
    opened = xarray.open_zarr(tmp_path / "a", **how)
    assert_within_bound(DATA, opened["T"].values, 1e-2)
    with pytest.raises(compressors.CodecError, match="GPRESS_WRITE_ONCE=1"):
        opened.to_zarr(tmp_path / "b", **how)
    with pytest.raises(compressors.CodecError, match="GPRESS_WRITE_ONCE=1"):
        zarr.open_array(tmp_path / "a/T")[0] = 0
    monkeypatch.setenv("GPRESS_WRITE_ONCE", "1")
    (data + 1).to_zarr(tmp_path / "a", region={"z": slice(0, 7)}, **how)
    assert_within_bound(DATA + 1, zarr.open_array(tmp_path / "a/T")[...], 1e-2)


@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr")
@pytest.mark.parametrize(("name", "options"), [("Delta", {"dtype": "f4"}), ("BitRound", {"keepbits": 9})])
def test_filter_that_changes_chunks_is_refused(name, options):
    filters = [getattr(zarr.codecs.numcodecs, name)(**options)]
    with pytest.raises(compressors.CodecError, match="remove that filter"):
        zarr.create_array({}, data=DATA, filters=filters, serializer=ZarrCodec(abs_bound=0.1))


def test_bound_may_be_worked_out_by_xarray():
    bound = 0.5 * xarray.DataArray([0.0, 0.25]).max()
    assert ZarrCodec(abs_bound=bound) == ZarrCodec(abs_bound=bound.values) == ZarrCodec(abs_bound=0.125)


def test_metadata_and_chunks(tmp_path):
    with stored(
        "zarr3", tmp_path, DATA.shape, CHUNKS, ">f4", abs_bound=np.float32(0.5), mode="plain"
    ) as array:
        array[...] = DATA
        first = array[:4, :32, :32]
    configuration = {"codec": "cuszp", "abs_bound": 0.5, "mode": "plain"}
    (codec,) = json.loads((tmp_path / "x.zarr/zarr.json").read_text())["codecs"]
    assert codec == {"name": "gpress", "configuration": configuration}
    np.testing.assert_array_equal(compressors.decompress((tmp_path / "x.zarr/c/0/0/0").read_bytes()), first)
    own = ZarrCodec("cuszp", mode="plain", abs_bound=0.5)
    assert {array.serializer} == {own} == {pickle.loads(pickle.dumps(own))}


@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_numcodecs_keeps_the_order_of_memory(order, dtype):
    codec = numcodecs.get_codec({"id": "gpress", "codec": "cuszp", "abs_bound": 0.01})
    assert numcodecs.get_codec(json.loads(json.dumps(codec.get_config()))) == codec
    data = DATA.astype(dtype, order)
    array = zarr.create_array({}, data=data, chunks=CHUNKS, zarr_format=2, order=order, compressors=codec)
    assert_within_bound(data, array[...], 0.01)
    codec.decode(codec.encode(data), out := np.empty_like(data))
    assert_within_bound(data, out, 0.01)
    with pytest.raises(compressors.StreamError, match="bytes, not 8"):
        codec.decode(codec.encode(data), bytearray(8))


@pytest.mark.parametrize("dtype", ["i2", "c8", "f2"])
def test_lossless_codecs_take_other_types(dtype):
    data = (DATA * 99).astype(dtype)
    array = zarr.create_array({}, data=data, chunks=CHUNKS, serializer=ZarrCodec("zstd"), compressors=None)
    assert array[...].tobytes() == data.tobytes()


def test_wrong_type_is_refused_when_the_array_is_made():
    with pytest.raises(compressors.CodecError, match="takes float32, float64, not int32"):
        zarr.create_array({}, shape=(9,), dtype="i4", serializer=ZarrCodec(abs_bound=1))


@pytest.mark.parametrize("damage", ["flip", "cut", "other shape"])
def test_damaged_chunk_is_an_error(damage, tmp_path):
    with stored("zarr3", tmp_path, DATA.shape, CHUNKS, "f4", abs_bound=0.01) as array:
        array[...] = DATA
        stream = bytearray((chunk := tmp_path / "x.zarr/c/0/0/0").read_bytes())
        stream[200] ^= 1
        other = compressors.compress(DATA[:2], abs_bound=1)
        chunk.write_bytes({"flip": stream, "cut": stream[:99], "other shape": other}[damage])
        with pytest.raises(compressors.CodecError, match=r"checksum|\(2, 37, 45\)"):
            array[...]
        assert_within_bound(DATA[4:], array[4:], 0.01)


def test_metadata_cannot_name_code(tmp_path):
    with stored("zarr3", tmp_path, DATA.shape, CHUNKS, "f4", abs_bound=0.01):
        (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    metadata = tmp_path / "x.zarr/zarr.json"
    metadata.write_text(metadata.read_text().replace('"cuszp"', json.dumps(str(tmp_path / "evil.py"))))
    with pytest.raises(compressors.CodecError, match="only an installed codec"):
        zarr.open_array(tmp_path / "x.zarr")
    assert not (tmp_path / "ran").exists()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["zarr3", "shards"])
def test_gpu_buffers_are_decoded_as_a_batch(kind, tmp_path, cupy, monkeypatch):
    batches, decode = [], compressors.stream.batches.decode
    monkeypatch.setattr(
        compressors.stream.batches, "decode", lambda *each: batches.append(len(each[1])) or decode(*each)
    )
    with (
        zarr.config.enable_gpu(),
        zarr.config.set({"codec_pipeline.batch_size": 64}),
        stored(kind, tmp_path, DATA.shape, CHUNKS, "f4", abs_bound=0.01) as array,
    ):
        array[...] = cupy.asarray(DATA)
        found = array[...]
    assert isinstance(found, cupy.ndarray)
    assert batches == [8]
    assert zarr.open_array(tmp_path / "x.zarr")[...].tobytes() == found.get().tobytes()
    assert_within_bound(DATA, found, 0.01)
