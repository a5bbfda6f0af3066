"""Which requests are model calls."""

from dataclasses import dataclass
from typing import Self

from fishbowl_proxy.policy.decide import Decision
from fishbowl_proxy.policy.paths import normal_path
from fishbowl_proxy.policy.rules import Request
from fishbowl_proxy.protocol import RELAY_PORT, Provider
from fishbowl_proxy.providers import DIALECTS
from fishbowl_proxy.providers.dialect import Dialect
from fishbowl_proxy.providers.openai import OPENAI, OPENAI_ITSELF, OWN_HOSTS

MODEL_ROUTE = Decision(True, "it is one of the provider's model routes", "provider")


def is_relay(request: Request) -> bool:
    """Whether it was sent to the base URL that a sandbox is given."""
    return (request.scheme, request.host, request.port) == ("http", "127.0.0.1", RELAY_PORT)


@dataclass(frozen=True)
class ModelRoutes:
    dialect: Dialect
    base: Request
    root: str

    @classmethod
    def of(cls, provider: Provider) -> Self:
        dialect, base = DIALECTS[provider.dialect], Request.to("GET", provider.base_url)
        if dialect is OPENAI and base.host.endswith(OWN_HOSTS):
            dialect = OPENAI_ITSELF
        return cls(dialect, base, dialect.root(base.target.rstrip("/")))

    def route(self, request: Request) -> str | None:
        """The route below the root, for a request to the relay or to the provider's own address."""
        direct = (request.scheme, request.host, request.port) == (self.base.scheme, self.base.host, self.base.port)
        root, path = self.root if direct else "/v1", normal_path(request.target)
        if (direct or is_relay(request)) and path.startswith(root):
            route = path.removeprefix(root)
            return route if (request.method, route) in self.dialect.routes else None
        return None

    def upstream(self, request: Request, route: str) -> Request:
        query = "?beta=true" if request.target.endswith("?beta=true") else ""
        return Request(request.method, self.base.scheme, self.base.host, self.base.port, self.root + route + query)
