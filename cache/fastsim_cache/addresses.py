"""The form in which a model's address is stored and shown. Any part but the host may hold a token."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

# This decides cache keys, so it must never change.
_PLAIN_PATH = re.compile(r"(/(v\d(beta)?|api|openai|anthropic|chat|deployments/[^/]+|hidden-[0-9a-f]{16}))*")


@lru_cache(maxsize=64)
def public_address(url: str) -> str:
    """Without the user and the query, and with a hash in place of any path but the usual ones, such as /api/v1."""
    parts = urlsplit(url)
    if not _PLAIN_PATH.fullmatch(path := parts.path.rstrip("/")):
        path = f"/hidden-{sha256(path.encode()).hexdigest()[:16]}"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path}"


def public_identity(model: dict[str, Any]) -> dict[str, Any]:
    """The same object, unless it is a model's identity that was stored with its whole path."""
    url = model.get("base_url")
    if "spec" in model and isinstance(url, str) and url.startswith(("http://", "https://")):
        return model if public_address(url) == url else model | {"base_url": public_address(url)}
    return model
