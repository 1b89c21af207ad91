import pytest

from compressors import CodecError, locate


@pytest.fixture(autouse=True)
def _variables(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BUILDS", "~/builds")
    monkeypatch.delenv("UNSET", raising=False)


@pytest.mark.parametrize(
    "typed", ["builds/x", "~/builds/x", "$HOME/builds/x", "${HOME}/builds/x", "$BUILDS/x"]
)
def test_spellings_of_one_path(tmp_path, typed):
    assert locate(typed, tmp_path) == tmp_path / "builds" / "x"


@pytest.mark.parametrize("typed", ["a$UNSET.so", "$HOME/a$UNSET.so"])
def test_an_unset_variable_is_an_error_unless_a_file_has_that_name(tmp_path, typed):
    with pytest.raises(CodecError, match="needs the environment variable UNSET"):
        locate(typed, tmp_path)
    (tmp_path / "a$UNSET.so").touch()
    assert locate(typed, tmp_path) == tmp_path / "a$UNSET.so"
