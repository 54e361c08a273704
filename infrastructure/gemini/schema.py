"""A JSON schema as the service takes it.

It answers 400 to bounds that it finds too large, by a measure that it does not publish, and its
documentation lists only some keywords. So bounds are sent as words, and checked on the reply.
"""

import json
from collections.abc import Mapping
from typing import Any

_AS_THEY_ARE = ("type", "title", "description", "enum", "required")
_SCHEMAS = ("items", "additionalProperties")
_LISTS_OF_SCHEMAS = ("anyOf", "oneOf", "prefixItems")
_NAMED_SCHEMAS = ("properties", "$defs")
_IN_WORDS = {
    "minItems": "Fewest items",
    "maxItems": "Most items",
    "minLength": "Fewest characters",
    "maxLength": "Most characters",
    "minimum": "At least",
    "maximum": "At most",
    "exclusiveMinimum": "More than",
    "exclusiveMaximum": "Less than",
    "pattern": "Matches",
    "format": "Format",
    "default": "Default",
}


def for_gemini(schema: Mapping[str, Any]) -> dict[str, Any]:
    sent: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _AS_THEY_ARE or keyword == "$ref":
            sent[keyword] = value
        elif keyword == "const":
            sent["enum"] = [value]
        elif keyword in _SCHEMAS:
            sent[keyword] = for_gemini(value) if isinstance(value, Mapping) else value
        elif keyword in _LISTS_OF_SCHEMAS:
            sent[keyword] = [for_gemini(it) for it in value]
        elif keyword in _NAMED_SCHEMAS:
            sent[keyword] = {name: for_gemini(it) for name, it in value.items()}
    told = [
        f"{words}: {json.dumps(schema[keyword])}."
        for keyword, words in _IN_WORDS.items()
        if keyword in schema
    ]
    if told:
        sent["description"] = " ".join([sent.get("description", ""), *told]).strip()
    if "$ref" in sent and len(sent) > 1:  # A reference must stand alone.
        sent["anyOf"] = [{"$ref": sent.pop("$ref")}]
    return sent
