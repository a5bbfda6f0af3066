"""Asking the policy on the host, with the code that the gateway uses: one request, or all that the log holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from posixpath import commonpath, dirname
from typing import Self

from fishbowl_orchestrator.audit.traffic import Line
from fishbowl_orchestrator.presets import expand
from fishbowl_orchestrator.settings.schema import Settings
from fishbowl_proxy.policy.decide import Decision, Policy, decide, denial
from fishbowl_proxy.policy.hosts import bracketed
from fishbowl_proxy.policy.paths import normal_path
from fishbowl_proxy.policy.rules import METHODS, Request
from fishbowl_proxy.protocol import Provider
from fishbowl_proxy.providers.routes import MODEL_ROUTE, ModelRoutes

# More paths than this on one host are drafted as the folder that they share.
LISTED_PATHS = 3


@dataclass(frozen=True)
class PolicyReview:
    policy: Policy
    routes: ModelRoutes

    @classmethod
    def of(cls, settings: Settings) -> Self:
        policy = Policy.parse(expand(settings.network.allow), expand(settings.network.deny))
        return cls(policy, ModelRoutes.of(Provider(settings.provider.dialect, settings.provider.url)))

    def decide(self, request: Request, addresses: Iterable[str] = ()) -> Decision:
        """Looks up no name."""
        if route := self.routes.route(request):
            return denial(self.policy, self.routes.upstream(request, route)) or MODEL_ROUTE
        return decide(self.policy, request, list(addresses))

    def replay(self, lines: Iterable[Line]) -> Iterator[tuple[Line, Decision]]:
        """The requests whose verdict would now be the other one."""
        for line in lines:
            if (
                line.request.by_policy
                and (now := self.decide(line.asked, line.request.addresses)).allowed == line.denied
            ):
                yield line, now

    def suggest(self, lines: Iterable[Line]) -> dict[str, int]:
        """The narrowest rules that would open what was denied for want of one, each with its count of requests."""
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for line in lines:
            request = line.asked
            if line.denied and line.request.by_policy and request.method in METHODS:
                remedy = self.decide(request, line.request.addresses).remedy
                place = remedy if remedy != bracketed(request.host) else request.authority
                if place:
                    groups[request.method, f"{request.scheme}://{place}"].append(normal_path(request.target))
        rules: Counter[str] = Counter()
        for (method, origin), paths in sorted(groups.items()):
            folder = commonpath([dirname(path) for path in paths]).rstrip("/") + "/*"
            few = len(set(paths)) <= LISTED_PATHS
            rules.update(f"{method} {origin}{path if few else folder}" for path in paths)
        return rules
