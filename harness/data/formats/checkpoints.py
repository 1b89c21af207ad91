"""safetensors files, and checkpoints that an index spreads over several.

The library checks and lists a file. It gives float8 only to PyTorch, so the values are read as raw arrays.
"""

import json
import math
import re
from pathlib import Path

from compressors.arrays import dtype_named
from harness.data.formats.raw import RawArray
from harness.data.formats.variable import Variable

INDEX_SUFFIX = ".safetensors.index.json"

_TYPES = {
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "C64": "<c8",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BOOL": "bool",
}


def checkpoint_in(folder: Path) -> Path | None:
    """The weights in a model's folder, beside which its settings and its tokenizer are no data."""
    found = list(folder.glob(f"*{INDEX_SUFFIX}"))
    if not found and (folder / "config.json").is_file():
        found = list(folder.glob("*.safetensors"))
    return found[0] if len(found) == 1 else None


def variables(path: Path) -> list[Variable]:
    if not path.name.lower().endswith(".json"):
        return list(_tensors(path).values())
    shard_of = json.loads(path.read_bytes()).get("weight_map")
    if not isinstance(shard_of, dict):
        raise ValueError("it has no weight_map")
    shards = {name: _tensors(path.parent / name) for name in sorted(set(shard_of.values()))}
    for name, shard in shard_of.items():
        if name not in shards[shard]:
            raise ValueError(f"it lists {name} in {shard}, which does not hold it")
    return [shards[shard][name] for name, shard in shard_of.items()]


def _tensors(path: Path) -> dict[str, Variable]:
    """The format leaves no byte between tensors or after them, so their sizes give their places."""
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            described = {name: file.get_slice(name) for name in file.offset_keys()}
            layouts = [(name, each.get_dtype(), tuple(each.get_shape())) for name, each in described.items()]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path.name} is damaged or cut short ({error})") from None
    tensors: dict[str, Variable] = {}
    offset = path.stat().st_size
    for name, code, shape in reversed(layouts):
        bits = re.search(r"\d+", code)
        offset -= math.prod(shape) * (int(bits[0]) if bits else 8) // 8
        dtype = dtype_named(_TYPES.get(code, "V"))
        refusal = None if code in _TYPES else f"holds {code}, whose values do not fill whole bytes"
        tensors[name] = RawArray(
            path=path, name=name, shape=shape, dtype=dtype, offset=offset, refusal=refusal
        )
    return dict(sorted(tensors.items()))
