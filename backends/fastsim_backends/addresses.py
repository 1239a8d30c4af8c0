"""Web addresses: which are usable, which are local, and which parts of one are secret."""

from base64 import b64encode
from ipaddress import ip_address
from urllib.parse import parse_qsl, unquote, urlsplit


def checked_url(url: str, origin: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        # The value is not shown: it may hold a password.
        raise ValueError(f"{origin} is not a web address. Write it like http://localhost:8080/v1")
    return url


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"


def credentials_in(url: str) -> list[str]:
    parts = urlsplit(url)
    login = parts.password or parts.username or ""
    values = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
    return [login, unquote(login), basic_login(url), parts.query, *values]


def basic_login(url: str) -> str:
    """The address's user and password as HTTP sends them, or nothing."""
    parts = urlsplit(url)
    login = unquote(f"{parts.username or ''}:{parts.password or ''}")
    return "" if login == ":" else b64encode(login.encode("utf-8")).decode("ascii")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
