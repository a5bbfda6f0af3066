"""The host's own model calls. They go through the gateway like any other, so there is one meter and one log."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2

from fishbowl_agent.models import connect, patient_reply
from fishbowl_agent.models.chat import Chat, Interrupted, Rejected, Reply, Setup
from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.fuel.fuel import HOST, PROBE, Fuel, Tab
from fishbowl_orchestrator.gateway.gateway import Gateway
from fishbowl_orchestrator.gateway.transport import ThroughGateway
from fishbowl_orchestrator.text import one_line
from fishbowl_proxy.protocol import Caller, Failure

PROBE_TOKENS = 16


class Spoiled(Exception):
    """The attempt has used up its own money."""

    def __init__(self, tab: Tab) -> None:
        super().__init__(tab.spoiled)
        self.answered = tab.answered


class HostCalls:
    def __init__(self, gateway: Gateway, fuel: Fuel, effort: str | None = None) -> None:
        self._gateway, self._fuel, self._effort = gateway, fuel, effort

    async def probe(self, model: str) -> Failure | None:
        caller = Caller(HOST, PROBE)
        with self._fuel.tab(caller) as tab:
            chat = self._chat(caller, model, "", PROBE_TOKENS)
            chat.say("Reply with the word ok.")
            with suppress(Interrupted, Rejected):
                await chat.reply()
            return None if tab.answered else tab.failure or Failure("unavailable", "the probe got no answer")

    async def ask(
        self,
        caller: Caller,
        model: str,
        system: str,
        question: str,
        max_tokens: int,
        schema: dict[str, Any] | None = None,
    ) -> Reply:
        """Waits out any pause. A reply that the total or daily cap cut short is asked for again."""
        with self._fuel.tab(caller) as tab:
            while True:
                chat = self._chat(caller, model, system, max_tokens, schema)
                chat.say(question)
                try:
                    reply = await patient_reply(chat)
                except Rejected as error:
                    if tab.spoiled:
                        raise Spoiled(tab) from None
                    if not tab.out_of_fuel:
                        said = one_line(tab.failure.message if tab.failure else str(error), 500)
                        raise UsageError(f"A request to {model!r} was refused: {said}") from None
                    continue
                if tab.spoiled:
                    raise Spoiled(tab)
                if not tab.out_of_fuel:
                    return reply

    def _chat(
        self, caller: Caller, model: str, system: str, max_tokens: int, schema: dict[str, Any] | None = None
    ) -> Chat:
        client = httpx2.AsyncClient(transport=ThroughGateway(self._gateway.link, caller), trust_env=False)
        provider = self._fuel.till.provider
        # Groq streams no reply that has a schema. Elsewhere a stream keeps a slow model's connection alive.
        whole = schema is not None and urlsplit(provider.base_url).hostname == "api.groq.com"
        setup = Setup(model, system, max_tokens, (), schema, client, effort=self._effort, streams=not whole)
        return connect(provider.dialect, setup)
