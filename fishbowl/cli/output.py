"""Writing to the terminal. Reports go to stdout, all else to stderr, and no text is ever obeyed as an escape."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, TextIO

import typer

from fishbowl_orchestrator.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON; a list is JSON Lines.")]
OUTCOME_COLOURS = {"accepted": "green", "rejected": "yellow", "crashed": "red", "invalid": "red"}

# A piece of text, alone or with a colour.
Piece = str | tuple[str, str]


def say(*pieces: Piece) -> None:
    print(styled(sys.stdout, pieces))


def tell(*pieces: Piece) -> None:
    # A terminal that is passed through to a sandbox is raw, and does not return the carriage by itself.
    print(styled(sys.stderr, pieces), end="\r\n" if sys.stderr.isatty() else "\n", file=sys.stderr)


def complain(message: str) -> None:
    tell(("fishbowl: ", "red"), message)


def say_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, allow_nan=False))


def say_table(header: Sequence[str], rows: Iterable[Sequence[Piece]]) -> None:
    table: list[Sequence[Piece]] = [[(title, "bright_black") for title in header], *rows]
    widths = [max(len(_text(row[column])) for row in table) for column in range(len(header))]
    for row in table:
        padded = (part for cell, width in zip(row[:-1], widths, strict=False) for part in _pad(cell, width + 2))
        say(*padded, row[-1])


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def local(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S}"


def _pad(cell: Piece, width: int) -> tuple[Piece, str]:
    return cell, " " * (width - len(_text(cell)))


def _text(piece: Piece) -> str:
    return printable(piece if isinstance(piece, str) else piece[0])


def styled(stream: TextIO, pieces: Iterable[Piece]) -> str:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    parts = (typer.style(_text(p), fg=p[1]) if coloured and not isinstance(p, str) else _text(p) for p in pieces)
    return "".join(parts)
