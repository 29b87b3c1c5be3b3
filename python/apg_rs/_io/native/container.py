"""The bytes of a model file: a preamble, a JSON header, arrays and a checksum.

docs/model-files.md is the specification. The preamble and the checksum are the same in every
version, so that any release can tell a cut file from an altered one, and both from a newer one.
"""

import hashlib
import itertools
import json
import math
import re
import struct
import sys
import zlib
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

#: As in PNG, these bytes do not survive a transfer as text.
MAGIC = b"\x89APG\r\n\x1a\n"
VERSION = 3

#: The magic, the version, and the lengths of the header and of the whole file.
_FIELDS = struct.Struct("<8sIQQ")
_PREAMBLE_BYTES = _FIELDS.size + 4
_DIGEST_BYTES = hashlib.sha256().digest_size
_ALIGNMENT = 64
_DTYPES = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9][0-9]{0,6}|<[Mm]8\[[A-Za-z]{1,2}\]")
_MAX_LENGTH = 2**40
#: An array without columns takes no bytes, but each of its rows would take memory in a loop.
_MAX_EMPTY_ROWS = 2**20


def write(file: BinaryIO, header: dict[str, Any], arrays: list[NDArray[Any]]) -> None:
    """Write `header`, with an entry "arrays" added that describes `arrays`."""
    arrays = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    entries = [_describe(array) for array in arrays]
    text = json.dumps(header | {"arrays": entries}, allow_nan=False).encode("ascii")
    parts: list[Any] = [text]
    size = _PREAMBLE_BYTES + len(text)
    for array, entry in zip(arrays, entries, strict=True):
        padding = -size % _ALIGNMENT
        parts += [bytes(padding), array.ravel(entry["order"]).view(np.uint8)]
        size += padding + array.nbytes
    fields = _FIELDS.pack(MAGIC, VERSION, len(text), size + _DIGEST_BYTES)
    digest = hashlib.sha256()
    for part in (fields, _crc(fields), *parts):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def _describe(array: NDArray[Any]) -> dict[str, Any]:
    if not _DTYPES.fullmatch(array.dtype.str):
        raise TypeError(f"A model file cannot hold an array of type {array.dtype}.")
    # The order is kept because it decides in which order a matrix product rounds.
    order = "F" if np.isfortran(array) else "C"
    return {"dtype": array.dtype.str, "shape": array.shape, "order": order}


def _crc(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")


def verify(content: bytearray, name: str) -> int:
    """The format's version. Raises unless we know it, and the file is whole and unchanged."""
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise ValueError(
            f"{name} is not an apg_rs model file, or its first bytes were altered. A data file or "
            "an ONNX export cannot be loaded as a model."
        )
    if len(content) < _PREAMBLE_BYTES:
        raise ValueError(f"{name} is cut short: it has only {len(content)} bytes.")
    _, version, _, size = _FIELDS.unpack_from(content)
    is_sound = _crc(bytes(content[: _FIELDS.size])) == content[_FIELDS.size : _PREAMBLE_BYTES]
    if is_sound and len(content) < size:
        raise ValueError(f"{name} is cut short: it has {len(content):,} of its {size:,} bytes.")
    digest = hashlib.sha256(memoryview(content)[:-_DIGEST_BYTES]).digest()
    if not is_sound or digest != content[size - _DIGEST_BYTES :]:
        raise ValueError(f"{name} was altered or damaged: its checksum does not match.")
    if version > VERSION:
        raise ValueError(
            f"{name} is from a newer apg_rs: it has format version {version}, and this release "
            f"reads up to {VERSION}. Upgrade apg_rs."
        )
    return int(version)


def read(content: bytearray) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """The header and the arrays of a verified file. The arrays are views: none is allocated."""
    body = memoryview(content)[:-_DIGEST_BYTES]
    end = _PREAMBLE_BYTES + _FIELDS.unpack_from(content)[2]
    header = json.loads(bytes(body[_PREAMBLE_BYTES:end]))
    arrays = []
    for entry in header["arrays"]:
        start = end + -end % _ALIGNMENT
        arrays.append(_view(body[start:], **entry))
        end = start + arrays[-1].nbytes
    if end != len(body):
        raise ValueError("its arrays do not fill it")
    return header, arrays


def _view(rest: memoryview, dtype: str, shape: list[int], order: Any) -> NDArray[Any]:
    if not _DTYPES.fullmatch(dtype):
        raise ValueError(f"it has an array of the unknown type {dtype!r}")
    is_shape = all(type(length) is int and 0 <= length <= _MAX_LENGTH for length in shape)
    most = _MAX_EMPTY_ROWS if 0 in shape else len(rest) // np.dtype(dtype).itemsize
    if not is_shape or math.prod(itertools.takewhile(bool, shape)) > most:
        raise ValueError(f"it claims an array of shape {tuple(shape)}, which it is too small for")
    array = np.frombuffer(rest, dtype, math.prod(shape))
    if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > sys.maxunicode:
        raise ValueError("it has text that is not Unicode")
    return array.reshape(shape, order=order)
