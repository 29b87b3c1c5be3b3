"""A second reader and writer of model files, from docs/model-files.md alone."""

import hashlib
import json
import math
import struct
import zlib

import numpy as np


def unpack(content):
    """The header and the arrays."""
    end = 32 + struct.unpack_from("<Q", content, 12)[0]
    header, arrays = json.loads(content[32:end]), []
    for entry in header["arrays"]:
        start = end + -end % 64
        flat = np.frombuffer(content, entry["dtype"], math.prod(entry["shape"]), start)
        arrays.append(flat.reshape(entry["shape"], order=entry["order"]).copy("K"))
        end = start + flat.nbytes
    return header, arrays


def pack(header, arrays, version=3):
    """A file with right checksums, whatever it holds."""
    body = text = json.dumps(header).encode()
    for array in arrays:
        body += bytes(-(32 + len(body)) % 64) + array.tobytes("A")
    fields = b"\x89APG\r\n\x1a\n" + struct.pack("<IQQ", version, len(text), len(body) + 64)
    content = fields + struct.pack("<I", zlib.crc32(fields)) + body
    return content + hashlib.sha256(content).digest()
