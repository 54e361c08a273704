"""An event exactly as it was stored, and the leaf that stands for it in the Merkle tree."""

import json
from typing import NamedTuple

from .merkle import leaf_hash

compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=repr).encode


class Record(NamedTuple):
    position: int
    """1, 2, 3 and on. Its leaf's number is one less."""
    stream: str
    version: int
    topic: str
    run_id: str | None
    action_id: str | None
    state: bytes
    hash: bytes = b""
    """Its leaf's hash, as that was when it was written."""

    def true_hash(self) -> bytes:
        """The leaf is the first six fields as a JSON array, a line feed, and then the state."""
        head = compact_json(self[:6]).encode(errors="surrogatepass")
        return leaf_hash(head + b"\n" + self.state)
