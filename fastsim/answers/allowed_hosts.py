"""A file may come from anyone, so it alone cannot make fastsim send a key or a text to a host of its choice."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fastsim.errors import InputError, location, printable

if TYPE_CHECKING:
    from fastsim_backends import BackendSettings


class AllowedHosts:
    """Those of `allow_host` and FASTSIM_ALLOW_HOSTS, and those of the models that the user has named outside files."""

    def __init__(self, given: str | Sequence[str] | None) -> None:
        names = [os.environ.get("FASTSIM_ALLOW_HOSTS", ""), *([given] if isinstance(given, str) else given or ())]
        self._hosts = set(map(_host_of, ",".join(map(str, names)).replace(",", " ").split()))

    def checked(self, models: "Iterable[BackendSettings]", *, dry_run: bool = False) -> "list[BackendSettings]":
        """The models, if all may be called. A dry run calls none, so it only warns."""
        models = list(models)
        self._hosts |= {_host_of(url) for model in models if not model.named_in for url in model.addresses}
        if files := {host: m.named_in for m in models for host in m.foreign_hosts if host not in self._hosts}:
            hosts, flags = " and ".join(files), " ".join(f"--allow-host {host}" for host in files)
            objection = printable(
                f"{location(str(next(iter(files.values()))))}: this file would send your keys and texts to {hosts}. "
                f"If you trust that, add {flags}, or set FASTSIM_ALLOW_HOSTS."
            )
            if not dry_run:
                raise InputError(objection)
            logging.getLogger("fastsim").warning("%s", objection)
        return models


def _host_of(name: str) -> str | None:
    """People also write a port, or a whole address."""
    try:
        return urlsplit(name if "://" in name else f"//{name}").hostname
    except ValueError:
        raise InputError("allow_host takes the names of hosts, such as api.example.com.") from None
