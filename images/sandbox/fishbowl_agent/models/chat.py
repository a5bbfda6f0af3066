"""A conversation with a model, whatever its dialect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    import httpx2

# The gateway sets this on a response that failed through no fault of the request.
FAILURE_HEADER = "x-fishbowl-failure"
REQUEST_ERRORS = ("invalid_request_error", "exceed_context_size_error")

Stop = Literal["done", "length", "refusal", "context"]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Setup:
    model: str
    system: str
    max_tokens: int
    tools: Sequence[Tool] = ()
    # The JSON schema that the reply must fit.
    schema: dict[str, Any] | None = None
    # Only the host sets this. In a sandbox the SDK finds the gateway through the environment.
    http_client: "httpx2.AsyncClient | None" = None
    # Hears the reply's text as it arrives.
    on_text: Callable[[str], None] | None = None
    effort: str | None = None
    # Only Chat Completions, with no tools, can do without.
    streams: bool = True

    def client_options(self, path: str) -> dict[str, Any]:
        """No time limit and no retries of the SDK's own, since a pause can last all night."""
        own = {"http_client": self.http_client, "base_url": f"http://gateway{path}", "api_key": "placeholder"}
        return {"timeout": None, "max_retries": 0, **(own if self.http_client else {})}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: object


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    ok: bool


@dataclass(frozen=True)
class Reply:
    stop: Stop
    text: str
    calls: Sequence[ToolCall] = ()


class Interrupted(Exception):
    """The provider or the connection failed. The same request may be sent again."""


class Unreadable(Interrupted):
    """The SDK could not read a reply in which the gateway saw no fault. So it was paid for, and no pause will come."""


class Rejected(Exception):
    """The request itself is at fault."""


class Chat(Protocol):
    def say(self, text: str) -> None: ...

    def report(self, results: Sequence[ToolResult]) -> None: ...

    async def reply(self) -> Reply:
        """Only a reply that is `done` and not empty joins the conversation. Raises `Interrupted` or `Rejected`."""


def fault(status: int, headers: Mapping[str, str], kind: object, message: str) -> Interrupted | Rejected:
    passing = kind not in REQUEST_ERRORS if status == 200 else FAILURE_HEADER in headers
    return Interrupted(message) if passing else Rejected(message)
