"""Talking to a model through the gateway, in either dialect. The agent uses this, and so do the host's verifiers."""

import asyncio
import gc
from collections.abc import Callable
from functools import cache

from fishbowl_agent.models.chat import Chat, Interrupted, Rejected, Reply, Setup, Unreadable

UNREADABLE_REPLIES = 3


def connect(dialect: str, setup: Setup) -> Chat:
    return load(dialect)(setup)


@cache
def load(dialect: str) -> Callable[[Setup], Chat]:
    """An SDK takes seconds to import, a third of them spent looking for garbage among its classes."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        if dialect == "openai":
            from fishbowl_agent.models.openai import OpenAIChat

            return OpenAIChat
        from fishbowl_agent.models.anthropic import AnthropicChat

        return AnthropicChat
    finally:
        if collecting:
            gc.enable()


async def patient_reply(chat: Chat) -> Reply:
    """Asks until a reply arrives whole. The waiting is the gateway's: it holds the call while the provider is out."""
    unreadable = 0
    while True:
        try:
            return await chat.reply()
        except Interrupted as error:
            if (unreadable := unreadable + isinstance(error, Unreadable)) == UNREADABLE_REPLIES:
                raise Rejected(f"{unreadable} replies could not be read: {error}") from None
            await asyncio.sleep(0.1)
