"""What of a genome is measured, and when two candidates are the same."""

import hashlib
import io
import tokenize
from token import COMMENT, DEDENT, ENCODING, ENDMARKER, INDENT, NEWLINE, NL, STRING

from fishbowl_orchestrator.genome.genome import MEMORY, PROMPT, Genome

LAYOUT = {INDENT: "{", DEDENT: "}", NEWLINE: "\n"}


def code_of(genome: Genome) -> Genome:
    return {path: file for path, file in genome.items() if path not in (PROMPT, MEMORY)}


def fingerprint(genome: Genome) -> str:
    """The same for two candidates that differ only in comments, docstrings and spacing."""
    files = {path: _essence(path, file.content) for path, file in sorted(code_of(genome).items())}
    return hashlib.sha256(repr([(path, kept) for path, kept in files.items() if kept]).encode()).hexdigest()[:32]


def _essence(path: str, source: bytes) -> list[str] | bytes:
    if not path.endswith(".py"):
        return source
    statements: list[str] = []
    line: list[tokenize.TokenInfo] = []
    try:
        for token in tokenize.tokenize(io.BytesIO(source).readline):
            if token.type in LAYOUT:
                if token.type != NEWLINE or any(part.type != STRING or part.string[0] not in "\"'rR" for part in line):
                    statements += [*(part.string.replace("\r\n", "\n") for part in line), LAYOUT[token.type]]
                line = []
            elif token.type not in (COMMENT, NL, ENCODING, ENDMARKER):
                line.append(token)
    except (tokenize.TokenError, SyntaxError, ValueError, LookupError):
        return source
    return statements
