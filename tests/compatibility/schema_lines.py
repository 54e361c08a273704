"""JSON Schemas, spelt out as lines of the public surface."""

import json
import re

_BOUND = re.compile(r"(exclusiveM|m)(in|ax).*|pattern|format")


class Models:
    """A named model is a subject of its own, unless it is `inline`."""

    def __init__(self, definitions, named=True):
        self._definitions, self._named, self._seen = definitions, named, set()

    @classmethod
    def inline(cls, subject, schema):
        yield f"{subject}: exists"
        yield from cls(schema.get("$defs", {}), named=False).fields(subject, schema)

    def fields(self, subject, schema, is_answer=False):
        for name, it in schema.get("properties", {}).items():
            yield from self.field(subject, name, it, name in schema.get("required", ()), is_answer)

    def field(self, subject, name, schema, required, is_answer=False):
        more = []
        kind = self._kind(subject, name, schema, is_answer, more)
        if is_answer:
            yield f"{subject}: gives {name}, {kind}"
        else:
            default = schema.get("default")
            is_simple = default is not None and not isinstance(default, dict | list)
            default = f" = {json.dumps(default)}" if is_simple else ""
            yield f"{subject}: {'requires' if required else 'takes'} {name}, {kind}{default}"
        yield from more

    def _kind(self, subject, name, schema, is_answer, more):
        def kind(inner):
            return self._kind(subject, name, inner, is_answer, more)

        if model := schema.get("$ref", "").rpartition("/")[2]:
            if not self._named:
                return kind(self._definitions[model])
            if (model, is_answer) not in self._seen:
                self._seen.add((model, is_answer))
                more += self.fields(f"model {model}", self._definitions[model], is_answer)
            return model
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return " or ".join(sorted(set(map(kind, choices))))
        values = [schema["const"]] if "const" in schema else schema.get("enum", ())
        more += (f"{subject}: {name} can be {it}" for it in values)
        more += self.fields(f"{subject}.{name}", schema, is_answer)
        inner = schema.get("items") or schema.get("additionalProperties")
        inner = next(iter(schema.get("patternProperties", {}).values()), inner)
        bounds = "".join(f" {it} {schema[it]}" for it in sorted(schema) if _BOUND.fullmatch(it))
        of = f" of ({kind(inner)})" if isinstance(inner, dict) and inner else ""
        return f"{schema.get('type', 'any')}{bounds}{of}"
