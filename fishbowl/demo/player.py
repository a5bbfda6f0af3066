"""What the demo provider says: it plays a proposer when it is given file tools, and a verifier when given a schema."""

import json
import random
import re

from fishbowl.demo import edits
from fishbowl.demo.edits import Action, Edit, Shown
from fishbowl.demo.messages import Json, blocks, text_of, thinking

# How often a reply is spoilt, as a real one sometimes is.
MISHAP = 0.03
NEUTRAL = 5

Answer = tuple[list[Json], str]


def answer(request: Json, seed: int) -> Answer:
    """The reply's content and its stop reason."""
    chance = random.Random(f"{seed} {json.dumps([request.get('system'), request['messages']])}")
    schema = ((request.get("output_config") or {}).get("format") or {}).get("schema")
    if schema:
        return _ballot(schema, text_of(request["messages"][-1]["content"]), chance)
    if {"list_files", "edit_file", "finish"} <= {tool.get("name") for tool in request.get("tools") or ()}:
        if chance.random() < MISHAP:
            return [thinking("This will take more room than there is")], "max_tokens"
        return _turn(request["messages"], seed)
    return [{"type": "text", "text": "ok. This is fishbowl's demo provider, which is not a model."}], "end_turn"


def _turn(messages: list[Json], seed: int) -> Answer:
    instructions = text_of(messages[0]["content"])
    generation = int(found[1]) if (found := re.search(r"generation (\d+)", instructions)) else 0
    results = [text_of(b.get("content")) for m in messages for b in blocks(m) if b["type"] == "tool_result"]
    if "check-error" in instructions:
        actions = _rest(edits.repair(instructions), len(results))
    else:
        actions = _explore(results, generation, seed)
    uses = [
        {"type": "tool_use", "id": f"toolu_{len(messages)}_{number}", "name": name, "input": arguments}
        for number, (name, arguments) in enumerate(actions)
    ]
    return [thinking(f"Next: {actions[0][0]}."), *uses], "tool_use"


def _explore(results: list[str], generation: int, seed: int) -> list[Action]:
    """Lists the files, reads one tool, edits, and finishes."""
    if not results:
        return [("list_files", {"path": "."})]
    chance = random.Random(f"{seed} {generation}")
    path = chance.choice(re.findall(r"^(tools/(?!test_)\w+\.py) \d+$", results[0], re.MULTILINE) or ["prompt.md"])
    if len(results) == 1:
        return [("read_file", {"path": path})]
    # Moves are dealt like cards, so that a short demo shows every kind of outcome.
    round_, place = divmod(generation - 1, len(edits.MOVES))
    move = random.Random(f"{seed} round {round_}").sample(edits.MOVES, len(edits.MOVES))[place]
    shown = Shown(generation, path, results[1], chance)
    return _rest(move(shown) or edits.remember(shown), len(results) - 2)


def _rest(edit: Edit, done: int) -> list[Action]:
    return edit.actions[done:] or [("finish", {"rationale": edit.rationale})]


def _ballot(schema: Json, question: str, chance: random.Random) -> Answer:
    if chance.random() < MISHAP:
        return [], "refusal"
    merit, reason = _merit(question)
    fields = {name: shape.get("type") for name, shape in schema.get("properties", {}).items()}
    marks = {name: NEUTRAL + merit + chance.randint(-1, 1) for name, kind in fields.items() if kind == "integer"}
    values = {"string": reason, "boolean": sum(marks.values()) >= NEUTRAL * len(marks)}
    ballot = {name: marks.get(name, values.get(kind)) for name, kind in fields.items()}
    return [thinking("Counting what the diff adds."), {"type": "text", "text": json.dumps(ballot)}], "end_turn"


def _merit(question: str) -> tuple[int, str]:
    files = set(re.findall(r"^\| \+\+\+ b/(.+)$", question, re.MULTILINE))
    if files == {"prompt.md"}:
        return -2, "It changes only the prompt, and shows no new ability."
    if re.search(r"^\| \+def test_", question, re.MULTILINE):
        return 2, "It adds a test."
    if any(name.startswith("tools/") for name in files):
        return 1, "It changes a tool, and the check passes."
    return 1, "It records something about itself."
