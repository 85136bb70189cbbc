"""Takes a state file apart, and writes one with a valid checksum."""

import hashlib
import json

from tamis.persistence.file import FORMAT_VERSION


def read_parts(path):
    """Return the parsed header and the bytes of the blocks."""
    _, header, blocks = path.read_bytes().split(b"\n", 2)
    return json.loads(header), blocks


def sign(header, blocks=b"", version=FORMAT_VERSION):
    """Return the content of a state file. `header` is a JSON value or its bytes."""
    body = (header if isinstance(header, bytes) else json.dumps(header).encode()) + b"\n" + blocks
    first_line = {"tamis_state": version, "sha256": hashlib.sha256(body).hexdigest()}
    return json.dumps(first_line).encode() + b"\n" + body
