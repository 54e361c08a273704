"""Checks parameters against the JSON Schema that a resource gives for an operation."""

from collections.abc import Collection, Mapping
from typing import Any


def fault_in(
    schema: Mapping[str, Any], params: Mapping[str, Any], later: Collection[str] = ()
) -> str | None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    required = [name for name in schema.get("required", ()) if name not in later]
    # With an empty registry, no reference in a schema is ever fetched.
    validator = Draft202012Validator({**schema, "required": required}, registry=Registry())
    errors = (
        error
        for error in validator.iter_errors(dict(params))
        # A placeholder such as an empty list is there to be overridden.
        if not (error.path and error.path[0] in later)
    )
    try:
        error = best_match(errors)
    except Unresolvable as missing:
        return f"params: their schema refers to '{missing.ref}', which it lacks"
    if error is None:
        return None
    message = error.message if len(error.message) < 300 else f"…{error.message[-200:]}"
    return f"{'.'.join(map(str, ('params', *error.absolute_path)))}: {message}"
