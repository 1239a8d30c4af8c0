"""Starts the web server."""

import errno
import importlib.util
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping
from functools import partial

from fastsim.errors import InputError

TAB_LIFETIME_SECONDS = 12 * 3600


def serve(
    add_pages: Callable[[], None],
    *,
    title: str,
    port: int,
    open_browser: bool = True,
    network: bool = False,
    icon: str | None = None,
    others: Mapping[str, str] | None = None,
    opened: str = "",
) -> None:
    """Serve until interrupted, on 127.0.0.1 or, with `network`, on every interface. Port 0 picks a free one.

    `add_pages` imports NiceGUI and registers the pages. They keep state in `app.storage.tab`, which is in memory.
    No storage secret is set, so there is no cookie and no file for each user.
    `others` names further pages to announce, with their paths. `opened` is the path at which the browser opens.
    """
    if importlib.util.find_spec("nicegui") is None or importlib.util.find_spec("segno") is None:
        raise InputError('The pages need the "app" extra. In a clone of fastsim, run: pip install ".[app]"')
    with _listen(port, network) as listener:
        os.environ.pop("NICEGUI_REDIS_URL", None)  # NiceGUI would copy each tab's state to that server
        import uvicorn
        from fastapi import FastAPI
        from fastapi.middleware.gzip import GZipMiddleware
        from nicegui import app, ui

        from fastsim.web.guard import guarded

        add_pages()
        app.storage.max_tab_storage_age = TAB_LIFETIME_SECONDS
        port = listener.getsockname()[1]
        app.on_startup(lambda: _announce(title, port, network, others or {}, opened if open_browser else None))
        site = FastAPI(openapi_url=None)
        ui.run_with(
            site,
            title=title,
            favicon=icon,
            language="en-US",
            reconnect_timeout=30,
            tailwind=False,
            # Every first visit would compress the scripts anew, while all other pages wait.
            gzip_middleware_factory=partial(GZipMiddleware, compresslevel=4) if network else None,
            show_welcome_message=False,
        )
        config = uvicorn.Config(
            guarded(site, network=network),
            ws="wsproto",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run(sockets=[listener])


def _listen(port: int, network: bool) -> socket.socket:
    try:
        return socket.create_server(("0.0.0.0" if network else "127.0.0.1", port))
    except OSError as error:
        cause = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"--port: port {port} {cause}. Choose another, or --port 0 for any free one.") from None


def network_addresses(port: int) -> list[str]:
    """Where other devices may find this server, the likeliest first: a school's or a home's own ranges."""
    import ifaddr

    own = (str(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4)
    reachable = [ip for ip in own if not ip.startswith("127.")]
    return [f"http://{ip}:{port}/" for ip in sorted(reachable, key=lambda ip: not ip.startswith(("192.168.", "10.")))]


def _announce(title: str, port: int, network: bool, others: Mapping[str, str], opened: str | None) -> None:
    url = f"http://127.0.0.1:{port}/"
    lines = [f"{title} is at {url} (Ctrl+C stops it).", *(f"{name}: {url}{path}" for name, path in others.items())]
    if network:
        lines += [f"Others on this network can open {address}" for address in network_addresses(port)]
    print(*lines, sep="\n", file=sys.stderr, flush=True)
    if opened is not None:
        threading.Thread(target=webbrowser.open, args=(url + opened,), daemon=True).start()
