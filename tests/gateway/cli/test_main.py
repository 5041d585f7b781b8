from importlib import metadata

from typer.main import get_command

from gateway.cli.main import build_app
from tests.support.processes import run_cli


def test_help_lists_the_commands_without_importing_what_is_slow_to_import():
    done = run_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "serve" in done.stdout and "typer" in imported
    assert not imported & {"aiohttp", "fastapi", "numpy", "openai", "pydantic", "scipy", "sklearn", "torch"}


def test_an_unknown_command_exits_2():
    assert run_cli("sevre").returncode == 2


def test_the_version_is_the_packages():
    assert run_cli("--version").stdout == f"spreadgate {metadata.version('spreadgate')}\n"


def test_every_flag_is_in_lower_case_and_has_help():
    # typer spells a flag like its metavar when the two differ only in case.
    for command in get_command(build_app([])).commands.values():
        for flag in command.params:
            assert flag.help
            assert flag.param_type_name == "argument" or all(name.islower() for name in flag.opts)
