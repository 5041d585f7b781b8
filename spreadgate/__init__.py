"""spreadgate's public Python API. Every other module is the inside, and may change between releases.

Names are imported on first use, as the command line starts through this package and must start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spreadgate.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = import_module("spreadgate.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'spreadgate' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return list(import_module("spreadgate.api").__all__)
