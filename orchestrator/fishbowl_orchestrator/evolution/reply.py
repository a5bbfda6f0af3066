"""Reading the files in a model's reply, however it has dressed them up."""

import re
from collections.abc import Iterator, Sequence

from fishbowl_orchestrator.agent.driver import Unusable
from fishbowl_orchestrator.evolution import library
from fishbowl_orchestrator.evolution.propose import LONGEST_RATIONALE
from fishbowl_orchestrator.genome.genome import BadGenome, File, Genome, admit
from fishbowl_orchestrator.text import clip

FENCE = re.compile(r"(`{3,})[^`]*")
# A line that is only a path, as a heading or a comment, perhaps with a remark in brackets.
HEADING = re.compile(
    r"[#*`\s]*(?:[Ff]ile:)?[*`\s]*([\w./-]*\w\.(?:py|md|txt|json|toml|ya?ml|csv|sh)|[\w.-]*/[\w./-]*\w\.\w+)[*`:\s]*(?:\([^()]*\)[*:\s]*)?"
)
LONGEST_HEADING = 200


def apply(genome: Genome, reply: str, shown: Sequence[str]) -> tuple[Genome, str]:
    """The child and the rationale. Raises `Unusable`."""
    prose: list[str] = []
    blocks = list(_blocks(reply, prose))
    named: dict[str, str] = {}
    for path, source in ((_placed(name, genome), source) for name, source in blocks if name):
        if named.setdefault(path, source) != source:
            raise Unusable(f"the reply has two different blocks for {path}")
    unnamed = [source for name, source in blocks if not name]
    programs = [path for path in shown if not path.startswith(library.FOLDER)]
    if len(unnamed) == len(programs) == 1 and all(path.startswith(library.FOLDER) for path in named):
        named[programs[0]] = unnamed[0]
    if not named:
        raise Unusable("the reply held no file" if reply.strip() else "the model gave no answer")
    files = dict(genome)
    for path, source in named.items():
        files[path] = File(source.encode(errors="replace"), path in genome and genome[path].executable)
        if not source.strip():
            del files[path]
    try:
        return admit(files.items()), clip("\n".join(prose).strip(), LONGEST_RATIONALE)
    except BadGenome as error:
        raise Unusable(f"the reply's files cannot be used: {error}") from None


def _placed(name: str, genome: Genome) -> str:
    """Python can be imported only from tools/."""
    name = re.sub(r"^(/work/)?(\./)?(data/)?", "", name)
    belongs = f"tools/{name}" in genome or (name.endswith(".py") and not name.startswith("tools/"))
    return f"tools/{name}" if belongs and name not in genome else name


def _blocks(reply: str, prose: list[str]) -> Iterator[tuple[str | None, str]]:
    """Each fenced block, with the last path since the block before, or the one in its first line."""
    lines, name = iter(reply.replace("\r\n", "\n").split("\n")), None
    for line in lines:
        if opening := FENCE.fullmatch(line):
            body = _body(lines, opening[1])
            comment = _path_in(body[0]) if body and body[0].startswith("#") else None
            yield name or comment, "".join(line + "\n" for line in body)
            name = None
        elif path := _path_in(line):
            name = path
        elif line.strip():
            prose.append(line)


def _body(lines: Iterator[str], fence: str) -> list[str]:
    body: list[str] = []
    for line in lines:
        if re.fullmatch(f"{fence}`*", line.rstrip()):
            return body
        body.append(line)
    raise Unusable("a block of code in the reply was never closed")


def _path_in(line: str) -> str | None:
    found = HEADING.fullmatch(line) if len(line) < LONGEST_HEADING else None
    return found[1] if found else None
