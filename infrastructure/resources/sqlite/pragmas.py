"""The pragmas that a query may read.

Some pragmas take effect when they are compiled, so the caller's text never reaches SQLite.
"""

import json
from collections.abc import Sequence

import apsw

from ....application.ports.resource import InScope
from ....domain.errors import Forbidden, InvalidOperation
from ..sql.dialect import SQLITE, Token, ascii_lower
from . import markers
from .catalog import Catalog

_OF_A_TABLE = ("table_info", "table_xinfo", "index_list", "foreign_key_list")
_OF_AN_INDEX = ("index_info", "index_xinfo")
_OF_THE_FILE = (
    "application_id", "auto_vacuum", "collation_list", "compile_options", "encoding",
    "foreign_keys", "freelist_count", "function_list", "journal_mode", "module_list", "page_count",
    "page_size", "schema_version", "user_version",
)  # fmt: skip
_VISIBLE = "IN (SELECT value FROM json_each(:visible))"
_ONLY_VISIBLE = {
    "foreign_key_list": f'WHERE "table" COLLATE NOCASE {_VISIBLE}',
    "table_list": f"WHERE schema = 'main' AND name {_VISIBLE}",
}
_TABLE_OF_INDEX = (
    "SELECT t.name FROM pragma_table_list t, pragma_index_list(t.name) i "
    "WHERE t.type IN ('table', 'shadow') AND i.name = ? COLLATE NOCASE"
)


def pragma_as_query(
    db: apsw.Connection, catalog: Catalog, text: str, in_scope: InScope
) -> tuple[str, dict[str, str | None]]:
    """A statement of the ledger's own and its parameters, which give the rows that are in scope."""
    pragma, argument = _parsed(list(SQLITE.tokens(text))[1:])
    if pragma in _OF_THE_FILE and argument is None:
        return f"PRAGMA {pragma}", {}
    if pragma not in (*_OF_A_TABLE, *_OF_AN_INDEX, "table_list"):
        raise InvalidOperation(
            f"That PRAGMA is not allowed. A query can read table_list, {', '.join(_OF_A_TABLE)}, "
            f"{', '.join(_OF_AN_INDEX)} and, without a value, {', '.join(_OF_THE_FILE)}."
        )
    if argument is not None:
        _require_visible(db, catalog, pragma, argument, in_scope)
    elif pragma != "table_list":
        raise InvalidOperation(f"Name a table or an index: PRAGMA {pragma}(NAME).")
    visible = [name for name in catalog.kinds if name not in markers.OWN_TABLES and in_scope(name)]
    source = f"pragma_{pragma}" + ("" if argument is None else "(:name)")
    query = f"SELECT * FROM {source} {_ONLY_VISIBLE.get(pragma, '')}"
    return query, {"name": argument, "visible": json.dumps(visible)}


def _parsed(tokens: Sequence[Token]) -> tuple[str, str | None]:
    if [token.value for token in tokens[:2]] == ["main", "."]:
        tokens = tokens[2:]
    match [token.text for token in tokens]:
        case [_]:
            return tokens[0].value, None
        case [_, "(", _, ")"] | [_, "=", _]:
            return tokens[0].value, _as_written(tokens[2])
    raise InvalidOperation("Write PRAGMA NAME, or PRAGMA NAME(TABLE) with no parameter.")


def _as_written(token: Token) -> str:
    if token.kind == "name":
        return token.value
    if token.kind == "word":
        return token.text
    if token.kind == "literal" and len(strings := token.strings()) == 1:
        return strings[0]
    if token.kind == "parameter":
        raise InvalidOperation("A PRAGMA takes no parameters. Write the name out.")
    return token.text


def _require_visible(
    db: apsw.Connection, catalog: Catalog, pragma: str, name: str, in_scope: InScope
) -> None:
    """The refusal is the same whether or not there is such a table."""
    table = (db.execute(_TABLE_OF_INDEX, (name,)).get if pragma in _OF_AN_INDEX else None) or name
    table = next((it for it in catalog.kinds if ascii_lower(it) == ascii_lower(table)), table)
    if table in markers.OWN_TABLES:
        raise InvalidOperation(f"'{table}' is internal, and no statement may use it.")
    if not in_scope(table):
        raise Forbidden(f"'{name[:200]}' is outside the scope of your grants.")
