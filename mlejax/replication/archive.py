"""A checkpoint's file: NumPy arrays and a JSON header in an .npz, which ends with its own SHA-256.

docs/scale.md describes the format. Every release must read every earlier version of it.
"""

import dataclasses
import hashlib
import io
import json
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlejax.errors import DataError

FORMAT = 1
_HEADER = "mlejax-checkpoint"  # the first member's name, by which even a truncated file is known
_FIRST_NAME_AT = 30  # bytes into a zip file
_CHECKSUM_SIZE = 64

Arrays = dict[str, np.ndarray]


def refusal(
    path: Path, fault: str, cure: str = "Give another path, or delete it to start afresh."
) -> DataError:
    return DataError(f"The checkpoint {path} {fault}. It has been left as it is. {cure}")


def read(path: Path) -> tuple[dict[str, Any], Arrays, bytes]:
    """The header, the arrays and the checksum."""
    if not path.is_file():
        raise refusal(path, "is not a file", "Give the path of one, such as 'study.npz'.")
    with _plain_errors(path, "read"), path.open("rb") as file:
        if not file.read(_FIRST_NAME_AT + len(_HEADER)).endswith(_HEADER.encode()):
            raise refusal(path, "is some other kind of file, or is empty or damaged", "Give another path.")
        file.seek(0)
        content = file.read()
    checksum = content[-_CHECKSUM_SIZE:]
    if checksum != _checksum(memoryview(content)[:-_CHECKSUM_SIZE]):
        raise refusal(path, "is damaged or cut short")
    with np.load(io.BytesIO(content), allow_pickle=False) as members:
        header = json.loads(members[_HEADER].item())
        if header["format"] > FORMAT:
            fault = f"has format {header['format']}, which is newer than this release's {FORMAT}"
            raise refusal(path, fault, "Upgrade mlejax.")
        return header, {name: members[name] for name in members if name != _HEADER}, checksum


def write(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any], expected: bytes | None) -> bytes:
    """Replaces the file in one step, if its checksum is still the one expected. Returns the new one."""
    buffer, text = io.BytesIO(), json.dumps({"format": FORMAT, **header}).encode()
    np.savez(buffer, **{_HEADER: np.array(text), **arrays})
    # A zip file ends with the length of its comment, and then the comment.
    buffer.seek(-2, os.SEEK_END)
    buffer.write(_CHECKSUM_SIZE.to_bytes(2, "little"))
    checksum = _checksum(buffer.getbuffer())
    buffer.write(checksum)
    with _beside(path) as temporary:
        with temporary.open("xb") as file:
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        if _last_bytes(path) not in (None, expected):
            fault = "was changed by another run while this one was using it"
            raise refusal(path, fault, "Give each run its own path.")
        os.replace(temporary, path)
    return checksum


def require_writable(path: Path) -> None:
    if not path.parent.is_dir():
        raise DataError(f"The checkpoint's folder {path.parent} does not exist. Make it first.")
    with _beside(path) as temporary:
        temporary.touch(exist_ok=False)


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
    with _plain_errors(path, "written"):
        try:
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def _plain_errors(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The checkpoint {path} cannot be {action}: {error.strerror}. Correct that, or give another path."
        ) from error


def _checksum(content: memoryview) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _last_bytes(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE, 0))
            return file.read()
    except FileNotFoundError:
        return None


def flattened(tree: Any, name: str, arrays: Arrays) -> Any:
    """A description in JSON of a pytree, whose arrays are added to `arrays` under their fields' names."""

    def each(items: Any) -> dict[Any, Any]:
        return {key: flattened(item, f"{name}/{key}", arrays) for key, item in items}

    if isinstance(tree, np.ndarray | np.generic):
        assert not tree.dtype.hasobject, "NumPy would pickle it"
        arrays[name] = np.asarray(tree)
        return {"array" if isinstance(tree, np.ndarray) else "scalar": name}
    if tree is None or isinstance(tree, int | float | str):
        return tree
    if isinstance(tree, dict):
        return {"keys": [flattened(key, name, {}) for key in tree], "values": [*each(tree.items()).values()]}
    if fields := _fields(type(tree)):
        record = f"{type(tree).__module__}:{type(tree).__qualname__}"
        return {"record": record, "fields": each((field, getattr(tree, field)) for field in fields)}
    return {"list" if isinstance(tree, list) else "tuple": [*each(enumerate(tree)).values()]}


def rebuilt(described: Any, arrays: Arrays) -> Any:
    """The pytree again. Nothing is imported, and only a record can be made, so a file runs no code."""

    def each(items: list[Any]) -> list[Any]:
        return [rebuilt(item, arrays) for item in items]

    match described:
        case {"array": name}:
            return arrays[name]
        case {"scalar": name}:
            return arrays[name][()]
        case {"list": items}:
            return each(items)
        case {"tuple": items}:
            return tuple(each(items))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"record": record, "fields": fields}:
            module, _, name = record.partition(":")
            kind = vars(sys.modules[module])[name]
            if not (_fields(kind) and (issubclass(kind, tuple) or module.startswith("mlejax."))):
                raise TypeError(f"{record} is not a record")
            return kind(**dict(zip(fields, each(fields.values()), strict=True)))
    return described


def _fields(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))
