"""serve and demo"""

from typing import Annotated

import typer

commands = typer.Typer()

Port = Annotated[int, typer.Option(min=0, max=65_535, help="For the API and the console.")]
DEFAULT_PORT = 8700


@commands.command()
def demo(
    keep_serving: Annotated[
        bool, typer.Option("--serve", help="Then open the console on a scratch ledger.")
    ] = False,
    port: Port = DEFAULT_PORT,
) -> None:
    """See the whole story, in a scratch folder."""
    from .demo.story import tell

    if not tell():
        raise typer.Exit(1)
    if keep_serving:
        from .demo.live import serve_demo

        serve_demo(port)


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes serve.")] = 1,
    postgres_port: Annotated[
        int | None,
        typer.Option(min=1, max=65_535, help="Also speak PostgreSQL's protocol, on this port."),
    ] = None,
) -> None:
    """Serve the HTTP API and the console, and run recovery and notifications on a timer."""
    from ..server.serve import serve_from_environment

    serve_from_environment(host, port, workers, postgres_port)
