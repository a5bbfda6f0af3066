"""Finding the values that a name or a place marks as secret.

JSON strings and percent-encoded text are decoded to be searched, and what is found is traced back to the bytes that
spelled it, so no escape is ever split. A sandbox chooses the text: each pattern is bounded, or consumes what it scans.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

# How many encodings, one inside another, are seen through.
DEPTH = 5
NAMES = (
    rb"(?=[tspcaTSPCA_])(?:(?i:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie"
    rb"|(?:api|access|private|secret)[-_]?key)|_(?:KEY|PASS|PWD))"
)
SEPARATOR = re.compile(rb"[=:%]")

STRING = rb'"(?P<text>(?:[^"\\]++|\\.)*+)(?:"|\\?\Z)'
# Also a stream of events that hold JSON, and either of them cut short.
JSON = re.compile(
    rb"(?:(?m:^(?:event|id|retry|):[\w .-]*+\r?$|^data:)|%s|[ \t\r\d{}\[\]:,.+-]++|\n|true|false|null|NaN|Infinity"
    rb"|DONE|[eE])*+[a-z]{0,5}" % STRING.replace(b"?P<text>", b"?:"),
    re.DOTALL,
)
JSON_STRING = re.compile(STRING, re.DOTALL)
JSON_NAME = re.compile(rb"%s\Z" % NAMES)
JSON_COLON = re.compile(rb"\s*+:\s*+(?P<list>\[\s*+)?")
JSON_VALUE = re.compile(rb"(?:%s|-?\d[\d.eE+-]*+)(?P<comma>\s*+,\s*+)?" % STRING, re.DOTALL)
JSON_ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|.)", re.DOTALL)
CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f"}

# These are too common as fields of JSON, but in a query they nearly always name a credential.
PARAMETER_NAMES = re.compile(
    rb"(?:%s|signature|session[-_]?id|assertion|(?:^|[-_.\[])(?:key|sig|auth|pwd|pass|jwt|code))[\[\]]*$" % NAMES, re.I
)
PARAMETER = re.compile(rb"(?:^|[?&;#])([\w.%\[\]-]{1,64}+)=")
URL_OR_FORM = re.compile(rb"(?:/|[\w.%\[\]+-]{1,64}+(?:=|://))\S*+")
VALUE_IN_URL = re.compile(rb"[^&#]*+")
# Among other text, a quote ends the value unless more of a word follows it.
VALUE_IN_TEXT = re.compile(rb"""(?:[^&#\s"'\\<>]++|(?<!=)["'](?=[\w%!@$*]))*+""")
USER_PASSWORD = re.compile(rb'://[^\s/:"]*+:(?!\d{1,5}[?&#])([^\s/"]+)@')
PERCENT_WORD = re.compile(rb"(?<![^\s&?=])(?=[^\s&?=]*?%(?:3[ADad]|25))[^\s&?=]++")
PERCENT_ESCAPE = re.compile(rb"%[0-9a-fA-F]{2}")
FORM_PART = re.compile(
    rb'name="?[\w.\[-]{0,64}?%s\]?"?(?:;[^\r\n]{0,200}+)?\r?\n(?:[\w-]{1,40}+:[^\r\n]{0,200}+\r?\n){0,4}+\r?\n'
    rb"((?:[^\r\n]++|(?!\r?\n--)[\r\n])*+)" % NAMES
)

ASSIGNMENT = re.compile(
    rb"""%s(?P<close>\\{0,7}+["']\]?)?(?:: ?(?:str|string|bytes)(?= ?=))?"""
    rb"(?P<sign>[ \t]{0,40}+(?::=|=>|=(?!=)|:(?!:))[ \t]{0,40}+)" % NAMES
)
QUOTED = re.compile(
    rb"""[bru]?(?:(?P<long>"{3}|'{3})(?P<lines>(?:(?!(?P=long))(?s:.))*+)
    |(?P<quote>\\{0,7}+["'`])(?P<line>(?:(?!(?P=quote))(?:\\.|.))*+))""",
    re.VERBOSE,
)
# The quote in `input("Password: ")` opens nothing.
CLOSING_QUOTE = re.compile(rb"""["'](?:\)+(?:\s|\Z)|, | \+ |\r?\n|\Z)""")
CODE = re.compile(
    rb"""[\[{(]|\$[{(]|(?:await|new|lambda|not)\ |(?:self|this|os|process)\.|[A-Za-z_][\w.]{0,80}+[(\[]
    |(?:str|string|bytes|int|bool|Any|None|null|nil|undefined|[Tt]rue|[Ff]alse|(?:[a-z_]{1,30}[_.])?
       (?:token|secret|password|credentials|cookie|api_key))(?![^\s,;)\]}:])""",
    re.VERBOSE,
)
LINE_START = re.compile(rb"(?:\A|\n|\\n)(?P<indent>[ \t]*+)(?:- |export )?[\w.-]*+\Z")
IN_QUERY = re.compile(rb"[?&][\w.%\[\]-]*+\Z")
LOOK_BACK = 100
# A backslash and an n is a line's end in text that quotes a program's string.
REST_OF_LINE = re.compile(rb"(?:[^\r\n\\&]++|\\(?![nr])|&(?![\w.%-]{1,64}=))*+")
WORD = re.compile(
    rb"""(?:(?:Basic|Bearer|Token|Digest) )?"""
    rb"""(?:[^\s\\&"',;)}]++|[&"',;)}](?=[\w!@#$%*])(?![\w.%-]{1,64}=)|\\(?![nr"'\\]))*+"""
)


class Span(NamedTuple):
    start: int
    end: int
    # What must surround its stand-in: a number of JSON becomes a string.
    quote: bytes = b""


def named_values(data: bytes, depth: int = DEPTH) -> Iterator[Span]:
    """In no order. They may overlap, or be empty."""
    if not depth or not SEPARATOR.search(data):
        return
    if JSON.fullmatch(data):
        yield from _in_json(data, depth)
        return
    yield from _parameters(data)
    yield from _assignments(data)
    for pattern in (USER_PASSWORD, FORM_PART):
        yield from (Span(*found.span(1)) for found in pattern.finditer(data))
    if b"%" in data:
        for word in PERCENT_WORD.finditer(data):
            for span in _decoded(word[0], word.start(), PERCENT_ESCAPE, _percent_byte, depth):
                yield span._replace(quote=span.quote.replace(b'"', b"%22"))


def _in_json(data: bytes, depth: int) -> Iterator[Span]:
    for found in JSON_STRING.finditer(data):
        if SEPARATOR.search(text := found["text"]) or b"\\u003" in text:
            for span in _decoded(text, found.start("text"), JSON_ESCAPE, _json_byte, depth):
                yield span._replace(quote=span.quote.replace(b"\\", b"\\\\").replace(b'"', b'\\"'))
        if (colon := JSON_COLON.match(data, found.end())) and JSON_NAME.search(text[-20:]):
            at = colon.end()
            while value := JSON_VALUE.match(data, at):
                number = Span(at, value.start("comma") if value["comma"] else value.end(), b'"')
                yield number if value["text"] is None else Span(*value.span("text"))
                if not (colon["list"] and value["comma"]):
                    break
                at = value.end()


def _decoded(
    text: bytes, offset: int, escape: re.Pattern[bytes], byte: Callable[[re.Match[bytes]], bytes], depth: int
) -> Iterator[Span]:
    if not (spans := list(named_values(escape.sub(byte, text), depth - 1))):
        return
    escapes = [found.span() for found in escape.finditer(text)]
    saved = list(accumulate((end - start - 1 for start, end in escapes), initial=0))
    places = [start - before for (start, _), before in zip(escapes, saved, strict=False)]
    for span in spans:
        start, end = (offset + at + saved[bisect_left(places, at)] for at in (span.start, span.end))
        yield Span(start, end, span.quote)


def _json_byte(escape: re.Match[bytes]) -> bytes:
    """Any character past ASCII is one byte that no pattern stops at."""
    letters = escape[0][1:]
    return bytes([min(int(letters[1:], 16), 128)]) if len(letters) > 1 else CONTROLS.get(letters, letters)


def _percent_byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[0][1:], 16)])


def _parameters(data: bytes) -> Iterator[Span]:
    """A harmless parameter's value is searched too, since it may be a URL with a query of its own."""
    pattern, at = VALUE_IN_URL if URL_OR_FORM.fullmatch(data) else VALUE_IN_TEXT, 0
    while found := PARAMETER.search(data, at):
        at = found.end()
        if PARAMETER_NAMES.search(unquote_to_bytes(found[1])) and (value := pattern.match(data, at)):
            yield Span(at, at := value.end())


def _assignments(data: bytes) -> Iterator[Span]:
    at = 0
    while found := ASSIGNMENT.search(data, at):
        at = found.end()
        if span := _assigned(data, found):
            yield span
            at = span.end


def _assigned(data: bytes, name: re.Match[bytes]) -> Span | None:
    at = name.end()
    if not name["close"] and CLOSING_QUOTE.match(data, at):
        return None
    if quoted := QUOTED.match(data, at):
        return Span(*quoted.span("lines" if quoted["long"] else "line"))
    before = data[max(0, name.start() - LOOK_BACK) : name.start()]
    if name["sign"] == b"=" and IN_QUERY.search(before):
        return None
    line = None if name["close"] else LINE_START.search(before)
    # In a file of variables, a value that looks like code is a value all the same.
    variable = name["sign"] == b"=" and (name[0].isupper() or (line and not line["indent"]))
    if not variable and CODE.match(data, at):
        return None
    value = (REST_OF_LINE if line else WORD).match(data, at)
    return Span(*value.span()) if value else None
