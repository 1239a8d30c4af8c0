import http.client
import socket
import sys

import pytest

from fastsim.errors import InputError
from fastsim.web import server as web
from fastsim.web.guard import refusal
from tests.fakes.browser import served

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
POLLING = "/_nicegui_ws/socket.io/?EIO=4&transport=polling"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(["practice"], tmp_path_factory.mktemp("served")) as running:
        yield running


def get(server, path="/", **headers):
    """Whatever the headers say, the request goes to the test's own server on loopback."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    try:
        connection.request("GET", path, headers=(UPGRADE if path == SOCKET else {}) | headers)
        return connection.getresponse()
    finally:
        connection.close()


@pytest.mark.parametrize(("path", "welcome"), [("/", 200), (POLLING, 200), (SOCKET, 101)])
def test_other_hosts_and_origins_are_refused(server, path, welcome):
    assert get(server, path, Origin=server.url.rstrip("/")).status == welcome
    assert get(server, path, Host=f"localhost:{server.port}").status == welcome
    for host in ("other.test", "127.0.0.1.other.test", "localhost@other.test", "192.0.2.7", ""):
        assert get(server, path, Host=host, Origin=f"http://{host}").status == 403
    for origin in ("http://other.test", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert get(server, path, Origin=origin).status == 403


def test_another_site_may_link_to_a_page_but_not_embed_it(server):
    for destination, status in {"document": 200, "iframe": 403, "script": 403}.items():
        assert get(server, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}).status == status


def test_pages_may_load_nothing_from_elsewhere_and_set_no_cookie(server):
    response = get(server)
    assert response.getheader("content-security-policy").startswith("default-src 'self' data: blob:;")
    assert response.getheader("set-cookie") is None


def test_a_classroom_may_use_this_computers_name():
    assert refusal({"host": socket.gethostname()}, "GET", network=True) is None


def test_only_loopback_is_listened_on_unless_asked():
    for network, address in ((False, "127.0.0.1"), (True, "0.0.0.0")):
        with web._listen(0, network) as listener:
            assert listener.getsockname()[0] == address


def test_a_taken_port_is_named(server):
    with pytest.raises(InputError, match=f"port {server.port} is already in use"):
        web.serve(lambda: None, title="Test", port=server.port, open_browser=False)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    with pytest.raises(InputError, match=r'pip install "\.\[app\]"'):
        web.serve(lambda: None, title="Test", port=0, open_browser=False)
