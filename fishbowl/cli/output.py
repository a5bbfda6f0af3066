"""Writing to the terminal. Reports go to stdout, all else to stderr, and no text is ever obeyed as an escape."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TextIO

import typer

from fishbowl_orchestrator.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON; a list is JSON Lines.")]

# A piece of text, alone or with a colour.
Piece = str | tuple[str, str]


def say(*pieces: Piece) -> None:
    _write(sys.stdout, pieces)


def tell(*pieces: Piece) -> None:
    _write(sys.stderr, pieces)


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


def _pad(cell: Piece, width: int) -> tuple[Piece, str]:
    return cell, " " * (width - len(_text(cell)))


def _text(piece: Piece) -> str:
    return printable(piece if isinstance(piece, str) else piece[0])


def _write(stream: TextIO, pieces: Iterable[Piece]) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    parts = (typer.style(_text(p), fg=p[1]) if coloured and not isinstance(p, str) else _text(p) for p in pieces)
    print("".join(parts), file=stream)
