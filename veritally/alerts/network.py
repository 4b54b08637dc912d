"""Posting to an address that a tenant typed, which must not lead into the operator's own network.

No message here holds the address or anything of the reply but its status.
"""

import socket
import threading
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import requests
from django.conf import settings
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import parse_url

from veritally.core.errors import InvalidInput, Unavailable

TIMEOUT_SECONDS = 10
DEADLINE_SECONDS = 30
MAX_ADDRESS_CHARS = 2000

_ENDS_IN_IPV4 = [ip_network(each) for each in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
_GLOBAL_UNICAST = ip_network("2000::/3")
_RESERVED = ip_network("192.0.0.0/24")  # Older Pythons call most of it global.
_NOT_PUBLIC = "The address is not on the public internet. An operator can allow its host in VERITALLY_ALERT_HOSTS."


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _ENDS_IN_IPV4):
            return is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour:
            return is_public(address.sixtofour)
        if address.teredo or address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and address not in _RESERVED


def _is_allowed(host: str) -> bool:
    return host.lower().strip("[]") in (each.strip("[]") for each in settings.ALERT_HOSTS)


def check_resolved(host: str, addresses: list[str]) -> None:
    if not _is_allowed(host) and not all(is_public(ip_address(each)) for each in addresses):
        raise InvalidInput(_NOT_PUBLIC, code="address_not_public")


def check_url(url: str) -> None:
    """What can be said of it without looking its name up."""
    try:
        parts = parse_url(url)
    except ValueError:
        parts = parse_url("")
    whole = len(url) <= MAX_ADDRESS_CHARS and url.isprintable() and " " not in url
    if not (whole and parts.host and parts.scheme in ("https", "http")) or parts.auth:
        raise InvalidInput("That is not a webhook's address. Paste it whole, from https:// on, with no user name.")
    with suppress(ValueError):  # It is a name.
        check_resolved(parts.host, [parts.host.strip("[]")])
    if parts.scheme == "http" and not _is_allowed(parts.host):
        raise InvalidInput("The address must start with https://, unless its host is in VERITALLY_ALERT_HOSTS.")


class _Checked(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """The name is looked up once, so the address that is checked is the one that is used."""
        found = [str(each[4][0]) for each in socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)]
        check_resolved(self.host, found)
        for address in found[:4]:
            with suppress(OSError):
                opened = socket.create_connection((address, self.port), TIMEOUT_SECONDS)
                self._watch(opened)
                return opened
        raise ConnectionError

    def _watch(self, opened: socket.socket) -> None:
        """A timeout starts again with each byte, so alone it would let a slow reply hold a worker."""
        self._handle = handle = opened.dup()  # TLS takes over the original.

        def cut_off() -> None:
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        self._timer = threading.Timer(DEADLINE_SECONDS, cut_off)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        if hasattr(self, "_timer"):
            self._timer.cancel()
            self._handle.close()
        super().close()


class _CheckedTls(_Checked, HTTPSConnection):
    pass


class _Adapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _CheckedTls if pool.scheme == "https" else _Checked
        return pool


def post(url: str, body: bytes, headers: dict[str, str]) -> None:
    """Straight through the adapter: a session would add redirects, and the environment's proxies and passwords."""
    check_url(url)
    adapter, headers = _Adapter(), {"Content-Type": "application/json", "User-Agent": "Veritally"} | headers
    try:
        request = requests.Request("POST", url, data=body, headers=headers).prepare()
        with adapter.send(request, stream=True, timeout=TIMEOUT_SECONDS) as reply:
            status = reply.status_code
    except requests.exceptions.SSLError:
        raise Unavailable("No secure connection could be made. The receiver's certificate may be wrong.") from None
    except (OSError, ValueError):
        raise Unavailable("The receiver could not be reached, or did not answer in time.") from None
    finally:
        adapter.close()
    if not 200 <= status < 300:
        raise Unavailable(f"The receiver answered {status}." + " Redirects are not followed." * (300 <= status < 400))
