"""Starts the web server."""

import errno
import importlib.util
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable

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
) -> None:
    """Serve until interrupted, on 127.0.0.1 or, with `network`, on every interface. Port 0 picks a free one.

    `add_pages` imports NiceGUI and registers the pages. They keep state in `app.storage.tab`, which is in memory.
    No storage secret is set, so there is no cookie and no file for each user.
    """
    if importlib.util.find_spec("nicegui") is None:
        raise InputError('The pages need the "app" extra. In a clone of fastsim, run: pip install ".[app]"')
    with _listen(port, network) as listener:
        os.environ.pop("NICEGUI_REDIS_URL", None)  # NiceGUI would copy each tab's state to that server
        import uvicorn
        from fastapi import FastAPI
        from nicegui import app, ui

        from fastsim.web.guard import guarded

        add_pages()
        app.storage.max_tab_storage_age = TAB_LIFETIME_SECONDS
        app.on_startup(lambda: _announce(title, listener.getsockname()[1], network, open_browser))
        site = FastAPI(openapi_url=None)
        ui.run_with(
            site,
            title=title,
            favicon=icon,
            language="en-US",
            reconnect_timeout=30,
            tailwind=False,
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


def _announce(title: str, port: int, network: bool, open_browser: bool) -> None:
    import ifaddr

    url = f"http://127.0.0.1:{port}/"
    lines = [f"{title} is at {url} (Ctrl+C stops it)."]
    if network:
        own = (str(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4)
        lines += [f"Others on this network can open http://{ip}:{port}/" for ip in own if not ip.startswith("127.")]
    print(*lines, sep="\n", file=sys.stderr, flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
