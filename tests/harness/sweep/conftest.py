import pytest

from harness.sweep.loading import load_sweep


@pytest.fixture
def read(tmp_path):
    """Loads a sweep file with these contents."""

    def load(contents):
        path = tmp_path / "sweep.yaml"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return load_sweep(str(path))

    return load
