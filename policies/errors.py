"""The errors that a user sees. Each message names the cause and, where there is one, the fix."""

from importlib.util import find_spec


class SpreadgateError(Exception):
    """Base of every error that is reported without a traceback."""

    exit_code = 1


class InputError(SpreadgateError):
    """A wrong call, config or file."""

    exit_code = 2


class RunError(SpreadgateError):
    """Sound input, but the work could not be finished."""


def has_local_extra() -> bool:
    return all(find_spec(package) for package in ("torch", "transformers"))


def require_local_extra(purpose: str) -> None:
    if not has_local_extra():
        raise InputError(f"{purpose} needs the `local` extra: in a clone, run pip install '.[local]'")
