from tests.support.processes import run_cli


def test_help_lists_the_commands_without_importing_what_is_slow_to_import():
    done = run_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "serve" in done.stdout and "typer" in imported
    assert not imported & {"aiohttp", "fastapi", "numpy", "openai", "pydantic", "scipy", "sklearn", "torch"}


def test_an_unknown_command_exits_2():
    assert run_cli("sevre").returncode == 2
