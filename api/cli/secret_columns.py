"""The columns that `doctor` suggests to mark as secret."""

import json
from collections.abc import Mapping
from typing import Any

from ...infrastructure.resources.sql.facts.access import is_a_credential


def advice_on(name: str, database: Mapping[str, Any]) -> list[str]:
    """A key is shown wherever its row is, so marking it would not hide it."""
    columns = [
        (f"{table['name']}.{it['name']}", it, it["name"] in table["key"])
        for table in database.get("collections", ())
        for it in table.get("columns", ())
    ]
    advice = [
        f"{column} is marked as secret, but it is in its table's key, which is always shown."
        for column, it, is_key in columns
        if is_key and it.get("secret")
    ]
    likely = [
        column
        for column, it, is_key in columns
        if is_a_credential(it["name"]) and not (is_key or it.get("secret"))
    ]
    if likely:
        advice.append(
            f"Reviewers are shown columns that look secret. To hide them, add these to "
            f"secret_columns under [resources.{name}] in the settings: {json.dumps(likely)}"
        )
    return advice
