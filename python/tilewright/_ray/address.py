"""What `--ray` names. This does not import Ray, whose environment depends on the answer."""

import os
import socket
from urllib.parse import urlsplit

from tilewright._errors import InputError
from tilewright._ray import ON_LOOPBACK

_SECONDS_TO_CONNECT = 10
# Those that Ray swaps for this machine's outer address.
_LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")


def _reachable_place(address: str) -> tuple[str, int]:
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError(address)
        socket.create_connection((place.hostname, place.port), _SECONDS_TO_CONNECT).close()
    except ValueError:
        raise InputError(f"--ray takes HOST:PORT, auto or local, not {address!r}") from None
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
    return place.hostname, place.port


def _listens_on_every_address(port: int) -> bool:
    """Such a server answers at any address of loopback, and not only at the first."""
    with socket.socket() as probe:
        probe.settimeout(_SECONDS_TO_CONNECT)
        return probe.connect_ex(("127.0.0.2", port)) == 0


def prepare_to_join(address: str) -> None:
    """Sets the variables that Ray needs to reach the address. Raises InputError if it cannot."""
    if address == "local":
        # Without a token of its own, Ray would leave one in the home folder.
        os.environ.update(ON_LOOPBACK, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.urandom(32).hex())
    elif address != "auto":
        host, port = _reachable_place(address)
        # Any other head may have nodes elsewhere, which need the outer address to reach us.
        if host in _LOCAL_HOSTS and not _listens_on_every_address(port):
            os.environ.update(ON_LOOPBACK)
