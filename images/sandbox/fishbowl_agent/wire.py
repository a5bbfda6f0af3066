"""What the host and the agent say to each other: a `Task` on stdin, then one `Event` a line on stdout."""

from typing import Literal

import msgspec
from msgspec import Struct


class Task(Struct, frozen=True):
    dialect: Literal["anthropic", "openai"]
    model: str
    # The first user message. The system prompt is the genome's own.
    instructions: str
    max_turns: int
    max_tokens: int
    command_timeout: float = 60


class Message(Struct, frozen=True, tag=True):
    pass


class Said(Message, frozen=True):
    text: str


class Used(Message, frozen=True):
    """The agent ran one of its built-in actions. `subject` is the path, command or genome tool that it acted on."""

    action: str
    subject: str
    ok: bool


class Finished(Message, frozen=True):
    rationale: str


class GaveUp(Message, frozen=True):
    cause: Literal["turns", "context", "refusal", "no_answer", "request"]
    detail: str


Event = Said | Used | Finished | GaveUp

decode_event = msgspec.json.Decoder(Event).decode
