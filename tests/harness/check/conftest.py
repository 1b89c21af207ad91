import pytest

from compressors import Codec
from harness.check.checker import Checker
from harness.run.worker import Worker
from tests.harness.check import faulty


@pytest.fixture(scope="module")
def _faulty_codecs(tmp_path_factory):
    """Registers each under its class's name, for the workers that start from now on."""
    info = tmp_path_factory.mktemp("plugins") / "faulty-1.0.dist-info"
    info.mkdir()
    names = [
        name for name, each in vars(faulty).items() if isinstance(each, type) and issubclass(each, Codec)
    ]
    entries = "".join(f"{name} = {faulty.__name__}:{name}\n" for name in names)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[gpress.codecs]\n{entries}")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(info.parent)
        yield


@pytest.fixture(scope="module")
def worker(_faulty_codecs):
    with Worker() as worker:
        yield worker


@pytest.fixture(scope="module")
def checker(worker):
    with Worker() as reader:
        yield Checker(worker, 120, reader)
