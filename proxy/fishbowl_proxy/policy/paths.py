"""The forms of a path that rules are matched against. The server still gets the client's own bytes."""

import re
from urllib.parse import quote, unquote_to_bytes

ESCAPE_OR_OTHER = re.compile(rb"%[0-9A-Fa-f]{2}|[^/;]")
DECODING_ROUNDS = 3


def normal_path(target: str) -> str:
    """No query, no dot segments, no doubled slash, and one spelling of each character. `%2F` stays encoded."""
    return _single_slashes(_without_dots(spelled(_bytes(target.partition("?")[0]))))


def loosest_path(target: str) -> str:
    """What a lax server could take it for: one that decodes twice, takes `\\` for `/`, and drops `;parameters`."""
    path = _bytes(target.partition("?")[0])
    for _ in range(DECODING_ROUNDS):
        path = unquote_to_bytes(path)
    path = re.sub(rb";[^/]*", b"", path.replace(b"\\", b"/"))
    return _without_dots(_single_slashes(spelled(path.replace(b"%", b"%25"))))


def spelled(path: bytes) -> str:
    def spell(found: re.Match[bytes]) -> bytes:
        return quote(unquote_to_bytes(found[0]), safe="!$&'()+,=:@").encode()

    return ESCAPE_OR_OTHER.sub(spell, path).decode()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _single_slashes(path: str) -> str:
    return re.sub("/+", "/", path)


def _without_dots(path: str) -> str:
    segments = path.removeprefix("/").split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if segments[-1] in (".", "..") else kept)
