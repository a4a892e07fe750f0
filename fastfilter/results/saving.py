"""The file format: a zip of .npy arrays, one of which is a JSON tree. Nothing in it is executed."""

import json
import os
import secrets
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from ..data.schema import Labels, Recipe, Schema, Variable
from ..filter.rounds import Round
from .account import Account
from .bend import Bend
from .causes import Cause
from .evidence import AllFindings, Findings
from .inference import Inference
from .outliers import Diagnostics

# The fields of these records are the format: a change to them needs a new number.
FORMAT = 1
RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (Diagnostics, Findings, Inference, Labels, Recipe, Round, Schema, Variable)
}
HEADER = "fastfilter"
# The optional key beside "content", for what the first readers of format 1 do not know.
EXTRAS = "extras"
# Every saved file names its first array here, which tells a damaged one from a foreign one.
FIRST_NAME, FIRST_NAME_AT = b"array0.npy", 30


def _encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    if isinstance(value, np.ndarray):
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, Round):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"record": "Round", "fields": _encode(parts, arrays)}
    if type(value) in RECORDS.values():
        return {"record": type(value).__name__, "fields": _encode(value._asdict(), arrays)}
    if isinstance(value, dict):
        return {"pairs": [_encode(pair, arrays) for pair in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, arrays: Callable[[str], NDArray]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(each, arrays) for each in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays(node["array"])
    if "record" in node:
        return RECORDS[node["record"]](**_decode(node["fields"], arrays))
    return dict(_decode(node["pairs"], arrays))


def _encode_result(parts: dict[str, Any], arrays: dict[str, NDArray]) -> dict[str, Any]:
    *frozen, account = parts["findings"]
    content = parts | {"findings": Findings(*frozen)}
    rival: Any = content.pop("rival")
    tree, extras = _encode(content, arrays), {}
    if isinstance(account, Account):
        extras = {
            "causes": [cause._asdict() for cause in account.causes],
            "down_weighted": account.down_weighted,
            "bend": account.bend and account.bend._asdict(),
        }
    if rival is not None:
        extras["rival"] = _encode_result(rival, arrays)
    return {"content": tree, EXTRAS: extras}


def _decode_account(extras: dict[str, Any], arrays: Callable[[str], NDArray]) -> Account:
    def record(kind: Any, node: dict[str, Any]) -> Any:
        """Keys that a later version added are passed over."""
        return kind(*(_decode(node[key], arrays) for key in kind._fields))

    causes = tuple(record(Cause, node) for node in extras["causes"])
    bend = None if extras["bend"] is None else record(Bend, extras["bend"])
    return Account(causes, extras["down_weighted"], bend)


def _decode_result(node: dict[str, Any], arrays: Callable[[str], NDArray], build: Any) -> Any:
    parts, extras = _decode(node["content"], arrays), node.get(EXTRAS, {})
    findings = AllFindings(*parts["findings"])
    if "causes" in extras:
        findings = findings._replace(account=_decode_account(extras, arrays))
    rival = _decode_result(extras["rival"], arrays, build) if "rival" in extras else None
    return build(**parts | {"findings": findings, "rival": rival})


def write(path: str | os.PathLike, parts: dict[str, Any]) -> None:
    """Write beside `path` and rename, so that a failure leaves the old file as it was."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT} | _encode_result(parts, arrays))
    arrays[HEADER] = np.frombuffer(header.encode(), np.uint8)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot save to {path}: it is a folder")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _read_array(archive: ZipFile, name: str) -> NDArray:
    """np.load trusts the declared shape: it allocates that, and can stop short of the checksum."""
    content = archive.read(f"{name}.npy")
    stream = BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    cells = np.frombuffer(content, dtype, offset=stream.tell())
    return cells.reshape(shape, order="F" if fortran_order else "C").copy("K")


def _check_sizes(archive: ZipFile, file_size: int) -> None:
    """`write` compresses nothing, so the members cannot hold more than the file does."""
    members = archive.infolist()
    if any(each.compress_type != ZIP_STORED for each in members):
        raise ValueError("it has a compressed member")
    if sum(max(each.file_size, each.compress_size) for each in members) > file_size:
        raise ValueError("its members declare more bytes than it has")


def read(path: str | os.PathLike, build: Any) -> Any:
    """Call `build` with what `write` was given, for the rival first if there is one."""
    header = None
    with open(path, "rb") as file:
        start = file.read(FIRST_NAME_AT + len(FIRST_NAME))
        starts_as_saved = start[FIRST_NAME_AT:] == FIRST_NAME
        if not (starts_as_saved or start.startswith(b"PK")):
            raise ValueError(f"{path} is not a fastfilter file, or is empty")
        try:
            with ZipFile(file) as archive:
                if starts_as_saved or f"{HEADER}.npy" in archive.namelist():
                    _check_sizes(archive, os.fstat(file.fileno()).st_size)
                    arrays = cache(partial(_read_array, archive))
                    header = json.loads(arrays(HEADER).tobytes())
                    if header["format"] <= FORMAT:
                        return _decode_result(header, arrays, build)
        except (
            AttributeError,
            BadZipFile,
            EOFError,
            LookupError,
            OSError,
            OverflowError,
            RuntimeError,
            SyntaxError,
            TokenError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if header is None:
        raise ValueError(f"{path} is not a fastfilter file")
    raise ValueError(
        f"{path} has format {header['format']}, and this version reads up to format {FORMAT}; "
        "upgrade fastfilter"
    )
