"""A saved result's container: a zip of .npy arrays, one of them JSON. Nothing in it is run."""

import json
import os
import secrets
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from . import format1, layout

FORMAT = 2
HEADER = "fastfilter"
# Every saved file names its first array here, which tells a damaged one from a foreign one.
FIRST_NAME, FIRST_NAME_AT = b"array0.npy", 30


def write(path: str | os.PathLike, parts: dict[str, Any]) -> None:
    """Write beside `path` and rename, so that a failure leaves the old file as it was."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT} | layout.encode(parts, arrays))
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


def read(path: str | os.PathLike) -> Any:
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
                        decode = layout.decode if header["format"] == FORMAT else format1.decode
                        return layout.build(decode(header, arrays))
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
