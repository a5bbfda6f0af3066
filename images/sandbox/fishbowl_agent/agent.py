"""The agent loop. It reads a `Task` from stdin, works in the current folder, and writes events to stdout."""

import asyncio
import sys
from pathlib import Path

import msgspec

from fishbowl_agent import actions, toolbox
from fishbowl_agent.models import connect, patient_reply
from fishbowl_agent.models.chat import Rejected, Setup, ToolCall, ToolResult
from fishbowl_agent.wire import Event, Finished, GaveUp, Said, Task, Used

# Replies in a row that are empty or cut off.
STUMBLES = 3
LAST_TURNS = 3
CONTEXT_BYTES = 600_000
NUDGES = {
    "length": "Your last reply hit the output limit and was discarded. Go on in smaller steps.",
    "done": "Your last reply was empty. Call a tool, or call `finish`.",
}


def system_prompt() -> str:
    prompt, memory = (Path(name) for name in ("prompt.md", "memory.md"))
    tools = [f"- {name}: {toolbox.summary(path)}" for name, path in toolbox.find_tools().items()]
    parts = [prompt.read_text(encoding="utf-8-sig")]
    if memory.exists():
        parts.append("# Your memory (memory.md)\n\n" + memory.read_text(encoding="utf-8-sig"))
    return "\n\n".join([*parts, "# Your tools (tools/)\n\n" + ("\n".join(tools) or "None yet.")])


async def work(task: Task) -> Finished | GaveUp:
    system = system_prompt()
    chat = connect(task.dialect, Setup(task.model, system, task.max_tokens, actions.declarations()))
    chat.say(task.instructions)
    size, stumbles = _size(system, task.instructions), 0
    for turns_left in reversed(range(task.max_turns)):
        try:
            reply = await patient_reply(chat)
        except Rejected as error:
            return GaveUp("request", str(error))
        if reply.stop == "refusal":
            return GaveUp("refusal", reply.text)
        if reply.stop == "context":
            return GaveUp("context", "")
        if reply.stop == "length" or not (reply.calls or reply.text.strip()):
            if (stumbles := stumbles + 1) == STUMBLES:
                return GaveUp("no_answer", f"{STUMBLES} replies in a row were empty or cut off")
            chat.say(NUDGES[reply.stop])
            continue
        stumbles = 0
        if not reply.calls:
            return Finished(reply.text)
        if reply.text.strip():
            emit(Said(reply.text))
        results: list[ToolResult] = []
        for call in reply.calls:
            action, result = _perform(call, task.command_timeout)
            if isinstance(action, actions.Finish) and all(earlier.ok for earlier in results):
                return Finished(action.rationale)
            results.append(result)
        chat.report(results)
        if (size := size + _size(reply.text, *((r.call.arguments, r.text) for r in results))) > CONTEXT_BYTES:
            return GaveUp("context", f"the conversation passed {CONTEXT_BYTES:,} bytes")
        if turns_left == LAST_TURNS:
            chat.say(f"You have {LAST_TURNS} turns left. Call `finish` before they run out.")
    return GaveUp("turns", f"it had {task.max_turns}")


def _perform(call: ToolCall, timeout: float) -> tuple[actions.Action | None, ToolResult]:
    action = None
    try:
        action = actions.parse(call.name, call.arguments)
        if isinstance(action, actions.Finish):
            return action, ToolResult(call, action.perform(timeout).output, False)
        ran = action.perform(timeout)
        # A file's name need not be valid text.
        result = ToolResult(call, ran.output.encode(errors="replace").decode(), ran.ok)
    except (OSError, ValueError) as error:
        result = ToolResult(call, str(error), False)
    emit(Used(call.name, action.subject[:500] if action else "", result.ok))
    return action, result


def _size(*parts: object) -> int:
    return len(msgspec.json.encode(parts))


def emit(event: Event) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    emit(asyncio.run(work(msgspec.json.decode(sys.stdin.buffer.read(), type=Task))))
