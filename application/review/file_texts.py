"""The text of a file that its preview has no room for, from wherever those bytes still are."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from ...domain.errors import LedgerError
from ...domain.principal import Caller
from ..messages.answers import ActionAnswer, ChangeAnswer
from ..ports.resource import Vault
from ..resources.queries import ResourceQueries

MOST_BYTES = 8 * 2**20
_PREVIEWED_BYTES = 64 * 2**10


def is_file(state: Mapping[str, Any] | None) -> bool:
    """Whether this is the state of an item in a folder."""
    return state is not None and {"path", "sha256", "hard_link_to", "text"} <= state.keys()


def with_note_for_text(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A file's `text` of None does not mean that it is empty. It becomes `{"note": why}`."""
    if not _lacks_text(state):
        return state
    cause = "too large to show" if state["size"] > _PREVIEWED_BYTES else "not shown"
    why = state.get("no_text") or f"{state['size']:,} bytes, {cause}"
    return {name: it for name, it in state.items() if name != "no_text"} | {"text": {"note": why}}


def _lacks_text(state: Mapping[str, Any]) -> bool:
    return is_file(state) and state["type"] == "file" and state["text"] is None


@dataclass(frozen=True)
class FileTexts:
    vault: Vault
    resources: ResourceQueries

    def filled(self, caller: Caller, action: ActionAnswer, change: ChangeAnswer) -> ChangeAnswer:
        """Only bytes with the hash that the action recorded are ever shown as its own."""

        def fill(state: dict[str, Any] | None) -> dict[str, Any] | None:
            if not (state and _lacks_text(state) and state["sha256"]):
                return state
            if caller.is_agent or state["size"] > MOST_BYTES:
                return state
            copies = self._copies(caller, action, state)
            data = next((it for it in copies if sha256(it).hexdigest() == state["sha256"]), None)
            with suppress(UnicodeDecodeError):
                if data is not None and b"\0" not in data:
                    return state | {"text": data.decode()}
            why = "that can no longer be read here" if data is None else "that are not UTF-8 text"
            return state | {"no_text": f"{state['size']:,} bytes {why}"}

        return change.model_copy(
            update={"before": fill(change.before), "after": fill(change.after)}
        )

    def _copies(
        self, caller: Caller, action: ActionAnswer, state: Mapping[str, Any]
    ) -> Iterator[bytes]:
        params = action.params or {}
        content, encoding = str(params.get("content")), str(params.get("encoding", "utf-8"))
        with suppress(ValueError, LookupError):
            is_raw = encoding.lower() == "base64"
            yield base64.b64decode(content) if is_raw else content.encode(encoding)
        with suppress(LedgerError):
            if action.result:
                with self.vault.open(state["sha256"]) as file:
                    yield file.read(MOST_BYTES)
            else:
                yield self._read(caller, action.resource, state["path"])

    def _read(self, caller: Caller, name: str, path: str) -> bytes:
        """Not as a query, whose refusal would go on the record each time that a page is shown."""
        in_scope = self.resources.read_scope(caller, name)
        folder, data = self.resources.registry.resource(name), b""
        while len(data) <= MOST_BYTES:
            page = folder.query({"path": path, "offset": len(data), "encoding": "base64"}, in_scope)
            row = dict(zip(page["columns"], next(iter(page["rows"]), ()), strict=False))
            data += base64.b64decode(row.get("content", ""))
            if not row.get("next_offset"):
                break
        return data
