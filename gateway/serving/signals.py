"""A gateway under the control of signals: SIGHUP reloads, SIGTERM and SIGINT stop."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import suppress

from gateway.serving.supervisor import Supervisor
from policies.config.root import Config
from policies.errors import SpreadgateError

log = logging.getLogger(__name__)


async def serve_until_stopped(gateway: Supervisor, read_config: Callable[[], Config]) -> None:
    """The first signal to stop lets open requests finish. A second does not wait."""
    reload_wanted = asyncio.Event()
    serving = asyncio.create_task(_serve(gateway, read_config, reload_wanted))

    def stop() -> None:
        log.info("stopping at once" if serving.cancelling() else "stopping once open requests have finished")
        serving.cancel()

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, reload_wanted.set)
    loop.add_signal_handler(signal.SIGTERM, stop)
    loop.add_signal_handler(signal.SIGINT, stop)
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(
    gateway: Supervisor, read_config: Callable[[], Config], reload_wanted: asyncio.Event
) -> None:
    async with gateway:
        while await reload_wanted.wait():
            reload_wanted.clear()
            try:
                await gateway.reload(read_config())
            except SpreadgateError as error:
                gateway.last_reload_succeeded = False
                log.error("the config was not reloaded, and the old one stays: %s", error)
            else:
                gateway.last_reload_succeeded = True
                log.info("the config was reloaded")
