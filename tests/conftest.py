import gc
import os
from pathlib import Path

import pytest

import compressors
from compressors.cuda import gpu_problem
from harness.run import worker
from tests.command import fork_worker


def pytest_collection_finish():
    gc.freeze()  # the modules stay to the end, so no collection need visit them


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem():
        pytest.skip(gpu_problem())


@pytest.fixture(autouse=True)
def _no_kept_plans():
    """A test may patch how plans are made, or watch memory."""
    compressors.clear_cache()


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def cupy():
    """For tests that carry the gpu marker."""
    import cupy

    return cupy


@pytest.fixture
def _gpu_to_itself():
    """For tests that watch the GPU's free memory or need most of it."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the GPU to itself; run pytest without --numprocesses")


@pytest.fixture
def samples():
    """The folder of real sample fields."""
    if not (folder := os.environ.get("GPRESS_SAMPLES")):
        pytest.skip("the sample fields are absent; set GPRESS_SAMPLES to their folder")
    return Path(folder).absolute()


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPRESS_CACHE", os.environ.get("GPRESS_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _forked_workers():
    """Yields the product's own way to start one."""
    spawn = worker._spawn
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "_spawn", fork_worker)
        yield spawn


@pytest.fixture
def _spawned_workers(_forked_workers, monkeypatch):
    monkeypatch.setattr(worker, "_spawn", _forked_workers)


@pytest.fixture(autouse=True, scope="session")
def _exact_allocations():
    """For compute-sanitizer, which cannot see the end of an array inside CuPy's pool."""
    if os.environ.get("GPRESS_TEST_WITHOUT_POOL"):
        import cupy

        cupy.cuda.set_allocator(None)
