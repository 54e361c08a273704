"""PostgreSQL's framing, for what no driver would send."""

import struct
from contextlib import suppress


def framed(kind, body=b""):
    return kind + struct.pack("!I", len(body) + 4) + body


def messages_in(stream):
    """Each one's kind and body, until the other side hangs up."""
    with suppress(ConnectionResetError):
        while kind := stream.read(1):
            yield kind, stream.read(struct.unpack("!I", stream.read(4))[0] - 4)
