"""The public surface as lines of `subject: promise`. To accept additions into surface.txt:

    python tests/compatibility/surface.py

Each field, flag, parameter and allowed value has a line of its own, so adding one changes no other.
"""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from compatibility.schema_lines import Models

from safety_ledger.api.cli.main import app as command_line
from safety_ledger.api.http.app import routes_alone
from safety_ledger.api.mcp.server import _TOOLS as MCP_TOOLS
from safety_ledger.api.server.logs import LogSettings
from safety_ledger.domain.errors import LedgerError
from safety_ledger.infrastructure.settings.environment import Environment
from safety_ledger.infrastructure.settings.file import Settings

SNAPSHOT = Path(__file__).with_name("surface.txt")
PUBLIC_MODULES = ("safety_ledger", "safety_ledger.api.langgraph")
NOT_PUBLIC = {"Client.acts_as", "Run.__init__", "Worker.__init__"}


def surface():
    return {*routes(), *commands(), *settings(), *operations(), *errors(), *python_names()}


def broken(released, now):
    """The promises that are gone, and new demands on those who call what was released."""
    subjects = {line.partition(": ")[0] for line in released}
    demands = (it for it in now - released if it.partition(": ")[2].startswith("requires "))
    return sorted(
        [f"gone: {it}" for it in released - now]
        + [f"new demand: {it}" for it in demands if it.partition(": ")[0] in subjects]
    )


def routes():
    document = routes_alone().openapi()
    models = Models(document["components"]["schemas"])
    for path, methods in document["paths"].items():
        for method, it in methods.items():
            subject = f"route {method.upper()} {path}"
            yield f"{subject}: is named {it['operationId']}"
            inputs = [(f"{p['in']} {p['name']}", p, p["schema"]) for p in it.get("parameters", ())]
            if body := it.get("requestBody"):
                inputs.append(("body", body, body["content"]["application/json"]["schema"]))
            for name, declared, schema in inputs:
                yield from models.field(subject, name, schema, declared.get("required"))
            for status, answer in it["responses"].items():
                for media_type, content in answer["content"].items():
                    name, schema = f"{status} {media_type}", content.get("schema", {})
                    if status.isdigit() or path == "/healthz":  # Every route has the same errors.
                        yield from models.field(subject, name, schema, True, is_answer=True)


def commands(command=None, subject="command safety-ledger"):
    command = command or get_command(command_line)
    yield f"{subject}: exists"
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for it in command.params:
        verb = "requires" if it.required else "takes"
        kind = "flag" if getattr(it, "is_flag", False) else "value"
        kind += ", repeatable" if it.multiple or it.nargs == -1 else ""
        default = "" if it.default is None or it.default is False else f" = {it.default}"
        names = [f"argument {arguments.index(it) + 1}"] if it in arguments else it.opts
        choices = _choices(it.type_descriptor.annotation)
        for name in (*names, *it.secondary_opts):
            yield f"{subject}: {verb} {name}, {kind}{default}"
            yield from (f"{subject}: {name} can be {x}" for x in choices)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{subject} {name}")


def _choices(annotation):
    inside = get_args(annotation)
    return inside if get_origin(annotation) is Literal else sum(map(_choices, inside), ())


def settings():
    for group in (Environment, LogSettings):
        prefix = group.model_config["env_prefix"]
        yield from (f"variable {prefix}{name.upper()}: is read" for name in group.model_fields)
    yield from Models.inline("settings", Settings.model_json_schema())


def operations():
    for kind, module in {
        "database": "sql",
        "folder": "folder",
        "mailbox": "mailbox",
    }.items():
        found = import_module(f"safety_ledger.infrastructure.resources.{module}.operations")
        for name, params in (found.OPERATIONS | {"query": found.Read}).items():
            yield from Models.inline(f"operation {kind} {name}", params.model_json_schema())
    for name, tool in MCP_TOOLS.items():
        yield from Models.inline(f"mcp {name}", tool.listed(name).input_schema)


def errors():
    for it in (LedgerError, *LedgerError.__subclasses__()):
        if it.__module__ == LedgerError.__module__:
            yield f"error {it.code}: has the status {it.http_status}"


def python_names():
    for module in map(import_module, PUBLIC_MODULES):
        for name in module.__all__:
            subject, it = f"python {module.__name__}.{name}", getattr(module, name)
            yield f"{subject}: exists"
            yield from (_class if inspect.isclass(it) else _function)(subject, it)


def _class(subject, kind):
    if issubclass(kind, BaseModel):
        yield from (f"{subject}: has {name}" for name in kind.model_fields)
        return
    if issubclass(kind, Exception):
        yield f"{subject}: is a {kind.__base__.__name__}"
        yield from (f"{subject}: has the code {it}" for it in [vars(kind).get("code")] if it)
    if inspect.isfunction(kind.__init__):
        attributes = re.findall(r"self\.([a-z]\w*)", inspect.getsource(kind.__init__))
        yield from (f"{subject}: has {name}" for name in attributes)
    own = [kind] if issubclass(kind, Exception) else kind.__mro__[:-1]
    for name in {name for it in own for name in vars(it)}:
        member = inspect.getattr_static(kind, name)
        is_public = re.fullmatch(r"[a-z]\w*|__(init|call|a?enter)__", name)
        if is_public and f"{kind.__name__}.{name}" not in NOT_PUBLIC:
            if inspect.isfunction(member):
                yield from _function(f"{subject}.{name}", member)
            else:
                yield f"{subject}: has {name}"


def _function(subject, function):
    signature = inspect.signature(function)
    awaited = " when awaited" if inspect.iscoroutinefunction(function) else ""
    # Names alone, since how Python prints an annotation changes with its version.
    names = re.findall(
        r"\b(?!Optional|Union|None)[A-Z]\w+|\b(?:dict|list|str|bytes)\b",
        str(signature).partition("->")[2],
    )
    yield f"{subject}: returns {' '.join(names) or 'something'}{awaited}"
    parameters = [it for it in signature.parameters.values() if it.name != "self"]
    for place, it in enumerate(parameters, 1):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"{subject}: takes any {it.kind.description} arguments"
            continue
        name = it.name + ("" if it.kind == it.KEYWORD_ONLY else f" at {place}")
        default = it.default
        yield f"{subject}: " + (
            f"requires {name}" if default is it.empty else f"takes {name} = {default!r}"
        )


def released():
    return set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    before, now = released(), surface()
    if faults := broken(before, now):
        sys.exit("\n".join(["Nothing was accepted, since this breaks released programs:", *faults]))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(now)))
    print(f"Added {len(now - before)} lines to {SNAPSHOT}.")
