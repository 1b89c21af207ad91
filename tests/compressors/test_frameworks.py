"""PyTorch's and JAX's arrays on the GPU reach the kernels where they lie."""

import os

import numpy as np
import pytest

import compressors
from compressors.arrays import address_of, dtype_named, move
from tests.helpers import assert_within_bound, waves

BOUND = 1e-3
OTHER_TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
DATA = waves((30, 40, 50))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU


@pytest.fixture
def addresses(monkeypatch):
    """Of the arrays that plans were given to compress."""
    seen, compress = [], compressors.Plan.compress

    def watched(plan, data, buffer):
        seen.append(address_of(data))
        compress(plan, data, buffer)

    monkeypatch.setattr(compressors.Plan, "compress", watched)
    return seen


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    if module.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return module


def assert_holds(stream, expected):
    assert isinstance(stream, compressors.DeviceStream)
    assert_within_bound(expected, compressors.decompress(stream), BOUND)


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_torch_tensor_is_not_copied(torch, addresses, codec, requires_grad):
    tensor = torch.tensor(DATA, device="cuda", requires_grad=requires_grad)
    assert_holds(compressors.compress(tensor, codec, abs_bound=BOUND), DATA)
    assert addresses == [tensor.data_ptr()]
    assert tensor.requires_grad == requires_grad


@pytest.mark.gpu
def test_torch_view_that_starts_inside_its_storage_is_not_copied(torch, addresses):
    view = torch.tensor(DATA, device="cuda").flatten()[1:]
    assert_holds(compressors.compress(view, abs_bound=BOUND), DATA.ravel()[1:])
    assert addresses == [view.data_ptr()]


@pytest.mark.gpu
def test_torch_views_with_gaps_keep_their_order(torch):
    tensor = torch.tensor(DATA, device="cuda")
    assert_holds(compressors.compress(tensor.permute(2, 1, 0), abs_bound=BOUND), DATA.T)
    assert_holds(compressors.compress(tensor[1::2, :, 3:], abs_bound=BOUND), DATA[1::2, :, 3:])


@pytest.mark.gpu
def test_work_queued_on_a_torch_stream_is_waited_for(torch, addresses):
    tensor = torch.full(DATA.shape, 1.0, device="cuda")
    # Compiling or loading a kernel would wait for the GPU, and so hide the race.
    compressors.compress(tensor, abs_bound=BOUND)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)  # cycles
        tensor.fill_(7)
        assert not side.query()
        stream = compressors.compress(tensor, abs_bound=BOUND)
    assert_holds(stream, np.full_like(DATA, 7))
    assert addresses == [tensor.data_ptr()] * 2


@pytest.mark.gpu
def test_decoded_array_goes_back_to_torch_without_a_copy(torch):
    decoded = compressors.decompress(compressors.compress(torch.tensor(DATA, device="cuda"), abs_bound=BOUND))
    assert torch.from_dlpack(decoded).data_ptr() == decoded.data.ptr


@pytest.mark.gpu
def test_torch_tensor_on_the_host_gives_bytes(torch):
    stream = compressors.compress(torch.tensor(DATA, requires_grad=True), abs_bound=BOUND)
    assert stream == compressors.compress(DATA, abs_bound=BOUND)


@pytest.mark.gpu
def test_bfloat16_is_not_widened_for_a_lossy_codec(torch):
    with pytest.raises(compressors.CodecError, match="not bfloat16"):
        compressors.compress(torch.ones(8, dtype=torch.bfloat16, device="cuda"), abs_bound=BOUND)


def assert_lossless(array, expected, device):
    stream = compressors.compress(array, codec := "tests.compressors.test_dtypes:Numbers")
    assert isinstance(stream, bytes) == (device == "cpu")
    np.testing.assert_array_equal(
        move(compressors.decompress(stream, codec=codec), "cpu"), expected, strict=True
    )


@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_torch_tensors_keep_their_type(device, dtype):
    torch, values = pytest.importorskip("torch"), DATA.astype(dtype_named(dtype))
    tensor = torch.tensor(values.astype("c8" if dtype == "complex64" else "f4")).to(getattr(torch, dtype))
    tensor = tensor.to("cuda" if device == "gpu" else "cpu").requires_grad_()
    assert_lossless(tensor, values, device)
    assert_lossless(tensor.permute(2, 1, 0)[1:].conj(), values.T[1:], device)


@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_jax_arrays_keep_their_type(device, dtype, request):
    jax = request.getfixturevalue("jax") if device == "gpu" else pytest.importorskip("jax")
    values = DATA.astype(dtype_named(dtype))
    assert_lossless(jax.device_put(values, jax.devices(device)[0]), values, device)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_other_types_reach_nvcomp_where_they_lie_and_go_back(torch, addresses, dtype):
    tensor = torch.tensor(DATA, device="cuda").to(getattr(torch, dtype))
    decoded = compressors.decompress(compressors.compress(tensor, "nvcomp-ans"))
    assert addresses == [tensor.data_ptr()]
    assert torch.equal(torch.from_dlpack(decoded.view("uint8")), tensor.view(torch.uint8))


@pytest.mark.gpu
def test_jax_array_is_not_copied(jax, addresses):
    array = jax.numpy.asarray(DATA) * 2  # on a stream of JAX's own, and perhaps not yet done
    assert_holds(compressors.compress(array, abs_bound=BOUND), DATA * 2)
    assert addresses == [array.unsafe_buffer_pointer()]


def test_array_that_cannot_be_exported_names_the_cause():
    class Sharded:
        def __dlpack_device__(self):
            raise BufferError("only unsharded arrays are supported")

    with pytest.raises(compressors.CodecError, match=r"Sharded.*unsharded"):
        compressors.compress(Sharded(), abs_bound=BOUND)
