"""Finds the commands and turns our errors into exit codes."""

import pkgutil
import sys
from importlib import import_module, metadata
from typing import Annotated

import typer

from gateway.cli import commands
from gateway.cli.groups import with_groups_expanded
from policies.errors import SpreadgateError

INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spreadgate {metadata.version('spreadgate')}")
        raise typer.Exit


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    @app.callback()
    def root(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
        ] = False,
    ) -> None:
        """A gateway for language models that audits prompts for format and reasoning effects.

        Start with `demo`, with `serve` in front of your app, or with `spread` on a labelled file.
        """

    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    # A command starts sooner when the others are not imported.
    for name in [name for name in names if name in arguments[:1]] or names:
        run = import_module(f"{commands.__name__}.{name}").run
        app.command(name, short_help=run.__doc__.partition("\n")[0])(with_groups_expanded(run))
    return app


def main() -> None:
    try:
        build_app(sys.argv[1:])(prog_name="spreadgate")
    except SpreadgateError as error:
        print(f"spreadgate: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
