"""What the gateway needs to know about a provider's protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from fishbowl_proxy.protocol import Demand, Grant, Settle

Headers = Sequence[tuple[str, str]]


class Refused(Exception):
    """The request uses something that is not on the allow-list. It is answered with this error and never sent."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.message, self.status = code, message, status


@dataclass(frozen=True)
class Outbound:
    """The request as the provider will get it. `target` is a path and query, to be appended to the base URL."""

    target: str
    headers: Headers
    body: bytes


class Meter(Protocol):
    """Watches one response go by."""

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Takes the response's head. Header names are in lower case."""

    def feed(self, chunk: bytes) -> None:
        """Takes body bytes, cut anywhere. Never raises, and keeps a bounded amount."""

    def settle(self) -> Settle:
        """The bill and the verdict on what was seen, once the response has ended."""

    def broken(self, why: str, *, sent: bool, by_client: bool) -> Settle:
        """The same for an exchange that broke off. What was never `sent` costs nothing."""


class Call(Protocol):
    """A request that passed the allow-list."""

    @property
    def demand(self) -> Demand: ...

    def outbound(self, grant: Grant) -> Outbound:
        """Rebuilds the request from what was vetted, with the grant's credential and its limit on output."""

    def meter(self, grant: Grant) -> Meter: ...


class Dialect(Protocol):
    def opens(self, method: str, target: str) -> bool:
        """Whether this is a model route. `target` is the path and query as a client of the relay sends it."""

    def vet(self, method: str, target: str, headers: Headers, body: bytes) -> Call:
        """Checks a request on a model route against the allow-lists, or raises `Refused`."""

    def error_body(self, status: int, code: str, message: str) -> bytes:
        """An error in the provider's own JSON format."""

    def error_event(self, message: str) -> bytes:
        """The same, as the last event of a stream that stopped short."""
