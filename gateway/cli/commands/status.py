from typing import Annotated

import typer


def run(
    template: Annotated[
        str | None, typer.Argument(metavar="TEMPLATE", help="A template's name or id, to see it in full.")
    ] = None,
    url: Annotated[
        str, typer.Option(metavar="URL", help="Where the gateway listens.")
    ] = "http://127.0.0.1:8000",
    admin_key_env: Annotated[
        str, typer.Option(metavar="NAME", help="The variable with the admin key.")
    ] = "SPREADGATE_ADMIN_KEY",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for programs.")] = False,
) -> None:
    """List a running gateway's templates and findings, worst first."""
    import asyncio
    import os

    from rich.console import Console

    from gateway.admin.client import fetch_findings
    from gateway.admin.terminal import show_overview, show_template
    from gateway.admin.views import Overview

    findings = asyncio.run(fetch_findings(url, os.environ.get(admin_key_env, "").strip(), template))
    if as_json:
        typer.echo(findings.model_dump_json())
    elif isinstance(findings, Overview):
        show_overview(Console(), findings)
    else:
        show_template(Console(), findings)
