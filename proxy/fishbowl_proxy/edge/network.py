"""Name lookups, the company's proxy, and the last gate: no connection is made to an address that was not checked."""

import asyncio
import base64
import socket
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from mitmproxy.http import HTTPFlow

from fishbowl_proxy.policy.hosts import is_loopback, known_addresses
from fishbowl_proxy.policy.rules import PORTS, Request
from fishbowl_proxy.protocol import Start

LOOKUP_SECONDS = 15
CONNECT_SECONDS = 15


class Checked(str):
    """A host name that carries the addresses that were checked for it through mitmproxy, to the event loop."""

    addresses: Sequence[str]

    @classmethod
    def at(cls, name: str, addresses: Sequence[str]) -> Self:
        host = cls(name)
        host.addresses = addresses
        return host


class CheckedLoop(asyncio.SelectorEventLoop):
    async def create_connection(self, factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:  # type: ignore[override]
        if host is None:
            return await super().create_connection(factory, **options)
        errors = []
        for address in host.addresses if isinstance(host, Checked) else ():
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await super().create_connection(factory, address, port)
            except OSError as error:
                errors.append("connection refused" if isinstance(error, ConnectionRefusedError) else str(error))
        raise OSError((errors[0] or "timed out") if errors else "the address was not checked")


class Network:
    def __init__(self, start: Start) -> None:
        self._proxy = urlsplit(start.upstream_proxy) if start.upstream_proxy else None
        self._no_proxy, self._alias = start.no_proxy, start.host_alias
        self._login = b""
        if self._proxy and self._proxy.username:
            login = f"{unquote(self._proxy.username)}:{unquote(self._proxy.password or '')}"
            self._login = base64.b64encode(login.encode())

    async def look_up(self, request: Request) -> Sequence[str]:
        """Empty for a name that the company's proxy will look up. Raises `OSError`."""
        if known := known_addresses(request.host):
            return known
        if self._proxied(request):
            return ()
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(request.host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    def aim(self, flow: HTTPFlow, request: Request, addresses: Sequence[str]) -> None:
        """Points a flow at its destination. Until this is called, it cannot connect to anything."""
        sent = flow.request.data
        sent.scheme, sent.authority, sent.port = request.scheme.encode(), b"", request.port
        sent.host = self._checked(request.host, addresses)
        flow.request.headers["Host"] = request.authority
        flow.server_conn.via = None
        if self._proxy and self._proxied(request):
            name = self._proxy.hostname or ""
            proxy = self._checked(name, known_addresses(name) or [name]), self._proxy.port or PORTS[self._proxy.scheme]
            if request.scheme == "http" and self._proxy.scheme == "http":
                # mitmproxy would tunnel this, and most proxies refuse a tunnel to port 80.
                sent.authority, (sent.host, sent.port) = request.authority.encode(), proxy
                self.sign(flow)
            else:
                flow.server_conn.via = self._proxy.scheme, proxy

    def sign(self, flow: HTTPFlow) -> None:
        """Adds the login for the company's proxy to a request that is addressed to it."""
        if self._login:
            flow.request.headers["Proxy-Authorization"] = b"Basic " + self._login

    def stand_ins(self, request: Request) -> dict[bytes, bytes]:
        """A proxy's error page may quote a plain request, login and all."""
        return {self._login: b"hidden"} if self._login and request.scheme == "http" and self._proxied(request) else {}

    def _checked(self, host: str, addresses: Sequence[str]) -> Checked:
        return Checked.at(host, [self._alias] if self._alias and is_loopback(host) else addresses)

    def _proxied(self, request: Request) -> bool:
        if self._proxy is None or is_loopback(request.host):
            return False
        import urllib.request

        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        return not bypass(request.authority, {"no": self._no_proxy})
