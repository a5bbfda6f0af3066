"""The one classifier: why a model call failed, from what the provider sent."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from fishbowl_proxy.protocol import Failure, Reason

BILLING_CODES = {
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "organization_on_hold",
    "insufficient_quota",
    "blocked_api_access",
}
# Matched as prefixes: the rest of a validation message can be text that the agent chose.
BILLING_MESSAGES = (
    "Your credit balance is too low",
    "You have reached your specified API usage limits",
    "You have reached your specified workspace API usage limits",
)
REQUEST_CODES = {
    "organization_media_urls_disabled",
    "organization_mcp_servers_disabled",
    "organization_url_fetch_disabled",
    "exceed_context_size_error",
}
REQUEST_MESSAGES = ("CORS requests are not allowed",)
# An error in the middle of a stream has a type but no status.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "rate_limit_error": 429,
}
LONGEST_MESSAGE = 500
LONGEST_WAIT = 24 * 3600.0


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """For a response whose status is not 200, or an error event inside one that is."""
    error = _error(body)
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    names = {str(name) for name in (code, error.get("code"), error.get("type"))}
    message = str(error.get("message") or body.decode(errors="replace") or "no message")[:LONGEST_MESSAGE]
    meant = STATUS_OF_TYPE.get(str(error.get("type")), 500) if status == 200 else status
    return Failure(_reason(meant, names, message), message, status, _retry_after(headers))


def unavailable(message: str, status: int | None = None) -> Failure:
    return Failure("unavailable", message[:LONGEST_MESSAGE], status)


def _reason(status: int, names: set[str], message: str) -> Reason | None:
    if names & REQUEST_CODES or message.startswith(REQUEST_MESSAGES):
        return None
    if status == 402 or names & BILLING_CODES or message.startswith(BILLING_MESSAGES):
        return "billing"
    if status in (401, 403):
        return "auth"
    if status == 429:
        return "rate_limit"
    return "unavailable" if status < 300 or status in (407, 408, 409) or status >= 498 else None


def _error(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        document = msgspec.json.decode(body, type=dict[str, Any])
        error = document.get("error", document)
        return error if isinstance(error, dict) else {"message": error}
    return {}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    rejected = headers.get("anthropic-ratelimit-unified-status") == "rejected"
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(headers["anthropic-ratelimit-unified-reset"]) - time.time() if rejected else math.nan,
    )
    for read in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):  # type: ignore[no-untyped-call]
                return min(max(seconds, 0), LONGEST_WAIT)
    return None
