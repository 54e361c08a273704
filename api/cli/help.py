"""How `--help` lists commands: under headings, each with its whole first sentence."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Set up": "init demo serve mcp resource token grant doctor store",
    "Propose": "query propose execute cancel",
    "Review": "actions show approve edit reject bound allow settle",
    "Undo": "runs rollback conflicts redo purge",
    "Coding agents": "hook record",
    "Oversee": "freeze unfreeze freezes agent triggers circuits drill drills audit",
    "Have the ledger make proposals": "sweep plan coordinate progress resume teams",
}
ENVIRONMENT = {
    "SAFETY_LEDGER_HOME": "The folder for the settings, the keys and the default store.",
    "SAFETY_LEDGER_STORE": "A postgresql:// URL, to keep the ledger there.",
    "SAFETY_LEDGER_URL": "A server to call. With none, commands work on the home.",
    "SAFETY_LEDGER_TOKEN": "Who is acting. With none, a decision needs a typed yes.",
    "SAFETY_LEDGER_LOG_LEVEL": "How much a server logs, such as debug or warning.",
    "SAFETY_LEDGER_LOG_FORMAT": "The form of a server's logs: text or json.",
    "GEMINI_API_KEY": "Switches on the model's second opinion.",
}


class Commands(TyperGroup):
    def sections(self, ctx: Any) -> dict[str, list[str]]:
        return {"Commands": self.list_commands(ctx)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in self.sections(ctx).items():
            rows = [(name, self.commands[name].get_short_help_str(limit=500)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


class TopCommands(Commands):
    def sections(self, ctx: Any) -> dict[str, list[str]]:
        return {heading: names.split() for heading, names in SECTIONS.items()}

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Environment"):
            formatter.write_dl(list(ENVIRONMENT.items()))
        super().format_epilog(ctx, formatter)
