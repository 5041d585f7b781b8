from typing import Annotated

import typer

from policies.errors import require_local_extra


def run(
    exit_after: Annotated[bool, typer.Option("--exit", help="Stop once the findings are printed.")] = False,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A hub name or a folder.")
    ] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where to listen. [default: 127.0.0.1:8000, or a free port]"),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=1, metavar="N", help="The longest that traffic is sent for.")
    ] = 240,
) -> None:
    """Audit a small local model on example traffic, and print the findings."""
    require_local_extra("The demo")
    from gateway.demo.running import run_demo
    from gateway.serving.private import run_until_stopped

    run_until_stopped(run_demo(model, listen, seconds, keep_serving=not exit_after))
