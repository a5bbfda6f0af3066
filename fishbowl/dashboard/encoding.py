"""A document as JSON in which no character is hidden from the reader, or means anything to an HTML parser."""

import json
import math
import re

import msgspec

from fishbowl_orchestrator.text import printable

# A browser draws nothing for these, and a model reads them. The joiners, which emoji and some scripts need, are let be.
INVISIBLE = re.compile("[\xad\u061c\u200b\u200e\u200f\u2060-\u2064\ufeff\U000e0000-\U000e01ef]")


def encode(document: object) -> str:
    text = json.dumps(_visible(msgspec.to_builtins(document)), allow_nan=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")


def _visible(value: object) -> object:
    match value:
        case str():
            return INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), printable(value))
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {_visible(key): _visible(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_visible, value))
    return value
