"""Talking to a model through the gateway, in either dialect. The agent uses this, and so do the host's verifiers."""

import asyncio

from fishbowl_agent.models.chat import Chat, Interrupted, Reply, Setup


def connect(dialect: str, setup: Setup) -> Chat:
    # Each SDK takes over a second to import.
    if dialect == "openai":
        from fishbowl_agent.models.openai import OpenAIChat

        return OpenAIChat(setup)
    from fishbowl_agent.models.anthropic import AnthropicChat

    return AnthropicChat(setup)


async def patient_reply(chat: Chat) -> Reply:
    """Asks until a reply arrives whole. The waiting is the gateway's: it holds the call while the provider is out."""
    while True:
        try:
            return await chat.reply()
        except Interrupted:
            await asyncio.sleep(0.1)
