"""init"""

from typing import Annotated

import typer

from ...domain.errors import InvalidRequest
from ...infrastructure.settings.home import home_from_environment
from .options import Json
from .output import print_json, say
from .session import open_session

commands = typer.Typer()

_NEXT = """\
Guard a database, and give an agent a connection string for it:
  safety-ledger resource add shop postgresql://owner@localhost/shop
  safety-ledger token create coder --role agent --grant shop
  safety-ledger serve --postgres-port 6543
Then sign in with your token at http://127.0.0.1:8700, to review what it proposes.

Or, in a project's folder, make a coding agent's changes undoable:
  safety-ledger hook install claude-code"""


@commands.command()
def init(
    admin: Annotated[str, typer.Option(metavar="NAME", help="The first admin's name.")] = "admin",
    as_json: Json = False,
) -> None:
    """Make the home, a commented settings file and the first admin."""
    from ...infrastructure.settings.file import FILE_NAME, write_template

    with open_session() as session:
        session.local_ledger()
        home = home_from_environment()
        if admins := [it.name for it in session.client().principals() if it.role == "admin"]:
            raise InvalidRequest(
                f"The ledger in {home} is set up already, and nothing was changed. For a new "
                f"token, run `safety-ledger token issue {admins[0]}`."
            )
        client = session.setting_up(f"Create the admin '{admin}'?", yes=False)
        is_new = write_template(home)
        token = client.create_principal(admin, "admin").token
    settings = home / FILE_NAME
    if as_json:
        print_json({"home": home, "settings": settings, "admin": admin, "token": token})
        return
    say(f"Home:     {home}")
    say(f"Settings: {settings}{'' if is_new else ' (yours, unchanged)'}")
    say(f"\nThis is the token of '{admin}'. It is shown once. Keep it from your agents.", "bold")
    say(f"  export SAFETY_LEDGER_TOKEN={token}")
    print(f"\n{_NEXT}")
