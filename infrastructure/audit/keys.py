"""Ed25519 keys, written as c2sp.org/signed-note and Go's `sumdb/note` write them."""

import os
import re
import secrets
import tempfile
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ...domain.audit.checkpoint import Note, Signature
from ...domain.errors import InvalidSettings
from ..files import sync_folder
from ..settings.text_files import decode

_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        """Raises `ValueError`."""
        if text.strip().startswith(_PRIVATE):
            raise ValueError("it is the private key, which must stay with the ledger")
        name, id, raw = _parts(text)
        return cls(name, raw).checked(id)

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.raw).digest()[:4]

    def checked(self, id: str) -> "PublicKey":
        if self.id.hex() != id:
            raise ValueError("its ID does not fit the rest, so it was not copied exactly")
        return self

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.raw).decode()}"

    def signed(self, note: Note) -> bool | None:
        """Whether this key's signature is valid. None if the note has none by this key."""
        own = [it for it in note.signatures if (it.name, it.key_id) == (self.name, self.id)]
        try:
            for signature in own:
                key = Ed25519PublicKey.from_public_bytes(self.raw)
                key.verify(signature.value, note.text.encode(errors="replace"))
        except InvalidSignature:
            return False
        return True if own else None


@dataclass(frozen=True)
class PrivateKey:
    name: str
    seed: bytes = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "PrivateKey":
        """Raises `ValueError`."""
        if not text.strip().startswith(_PRIVATE):
            raise ValueError(f"it does not start with {_PRIVATE}")
        name, id, seed = _parts(text.strip().removeprefix(_PRIVATE))
        cls(name, seed).public.checked(id)
        return cls(name, seed)

    @property
    def public(self) -> PublicKey:
        key = Ed25519PrivateKey.from_private_bytes(self.seed).public_key()
        return PublicKey(self.name, key.public_bytes_raw())

    def to_text(self) -> str:
        secret = b64encode(_ED25519 + self.seed).decode()
        return f"{_PRIVATE}{self.name}+{self.public.id.hex()}+{secret}"

    def sign(self, text: str) -> Note:
        value = Ed25519PrivateKey.from_private_bytes(self.seed).sign(text.encode())
        return Note(text, (Signature(self.name, self.public.id, value),))


class KeyFile:
    def __init__(self, path: Path, origin: str | None) -> None:
        self._path, self._origin = path, origin

    def existing(self) -> PrivateKey | None:
        try:
            return PrivateKey.parse(decode(self._path.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise self._unusable(error) from None

    def key(self) -> PrivateKey:
        if key := self.existing():
            return key
        name = self._origin or f"safety-ledger/{secrets.token_hex(8)}"
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._path.parent) as file:
                print(PrivateKey(name, secrets.token_bytes(32)).to_text(), file=file, flush=True)
                os.fsync(file.fileno())
                with suppress(FileExistsError):  # Of servers that start together, the first wins.
                    os.link(file.name, self._path)
            sync_folder(self._path.parent)
            return PrivateKey.parse(decode(self._path.read_bytes()))
        except (OSError, ValueError) as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> InvalidSettings:
        cause = getattr(error, "strerror", error)
        return InvalidSettings(f"The signing key {self._path} cannot be used: {cause}.")


def _parts(text: str) -> tuple[str, str, bytes]:
    found = re.fullmatch(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})", text.strip())
    if found is None or not (raw := b64decode(found[3])).startswith(_ED25519):
        raise ValueError("it is not an Ed25519 key in the form NAME+ID+KEY")
    return found[1], found[2], raw[1:]
