"""`gpress new`: a small codec that works, and a sweep that measures it."""

import keyword
import os
import re
import shlex
from pathlib import Path

from harness.errors import UsageError

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = {
    "python": ["python_codec.py"],
    "cupy": ["cupy_codec.py", "kernels.cuh"],
    "cuda": ["cuda_codec.cu", "kernels.cuh"],
    "c": ["c_codec.c"],
}


def write_codec(name: Path, language: str) -> str:
    """Returns what to do next. `name` may start with a folder."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", stem := name.name):
        raise UsageError(f"a codec's name is letters and digits, with - or _ between them; {stem!r} is not")
    title = "".join(word[0].upper() + word[1:] for word in re.split("[_-]", stem))
    templates = [_TEMPLATES / each for each in (*_FILES[language], "sweep.yaml")]
    paths = [name.with_name(stem + template.suffix) for template in templates]
    if taken := [path for path in paths if path.exists() or path.is_symlink()]:
        raise UsageError(f"{taken[0]} exists; choose another name")
    codec = paths[0].name + (f":{title}" if paths[0].suffix == ".py" else "")
    words = {"Example": title, "kernels.cuh": f"{stem}.cuh", "CODEC": f"./{codec}"}
    texts = [template.read_text() for template in templates]
    if paths[0].suffix == ".py" and (
        keyword.iskeyword(title) or re.search(rf"import .*\b{title}\b", texts[0])
    ):
        raise UsageError(f"{title} is a name that the codec's own code needs; choose another")
    try:
        name.parent.mkdir(parents=True, exist_ok=True)
        for path, text in zip(paths, texts, strict=True):
            path.write_text(re.sub(r"Example|kernels\.cuh|CODEC", lambda found: words[found[0]], text))
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    typed = shlex.quote(os.path.join(".", name.with_name(codec)))
    return (
        f"Wrote {', '.join(map(str, paths))}. Next:\n"
        f"  gpress check {typed}\n"
        f"  gpress run {shlex.quote(str(paths[-1]))}"
    )
