"""Searches every byte of a ledger for a value. It shares no code with the ledger."""

import base64
import gzip
import io
import re
import subprocess
import zipfile
import zlib
from contextlib import suppress

from support.tampering import RawStore


def holders(world, *values):
    """The files of the home, and the tables of the store, that have any of these."""
    wanted = [spelt for it in values for spelt in (it.encode(), base64.b64encode(it.encode()))]
    found = set()
    for place, data in _everything(world):
        if any(it in text for text in _unpacked(data) for it in wanted):
            found.add(place)
    return found


def _everything(world):
    for path in world.home.rglob("*"):
        place = str(path.relative_to(world.home))
        yield place, place.encode()
        if path.is_file():
            # Closing a SQLite file in this process would drop the ledger's locks on it.
            is_open = path.name.startswith("ledger.db")
            yield place, subprocess.check_output(["cat", path]) if is_open else path.read_bytes()
    for table, rows in RawStore(world).dump().items():
        for row in rows:
            yield from ((table, it if isinstance(it, bytes) else str(it).encode()) for it in row)


def _unpacked(data):
    yield data
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            for name in zipped.namelist():
                yield from _unpacked(zipped.read(name))
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(memoryview(data)[start.start() :])
