"""Taking secrets out of what is recorded. Each leaves its length behind, so that what was sent can still be weighed.

Every pattern is bounded or never backtracks, since a sandbox chooses the text.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

import msgspec

from fishbowl_proxy.named import named_values
from fishbowl_proxy.secrets import Scrubber

SHAPES = re.compile(
    rb"""(?=[sgxAeB-])(?:\b|(?<=\\[nrt])|(?=-))(?:
        (?:sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza)[\w-]{20,}+
        | A[KS]IA[A-Z0-9]{16}
        | eyJ[\w-]{10,200}+\.[\w.-]++
        | Bearer\ [\w.~+/=-]{20,}+
        | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY-----(?:[\w+/=\s]|\\[nr])*+
    )""",
    re.VERBOSE,
)
REMOVED = re.compile(rb"\[removed:\d{1,9}\]")


def redact(data: bytes, known: Iterable[bytes] = (), *, cut: bool = False) -> bytes:
    """Removes the `known` secrets, and whatever is named or shaped like a credential. JSON stays JSON.

    If `data` was `cut` short, an ending that could be the start of a known secret goes too.
    """
    if stand_ins := {form: _removed(secret) for secret in known if secret for form in _forms(secret)}:
        data = Scrubber(stand_ins).feed(data) if cut else Scrubber(stand_ins).whole(data)
    return SHAPES.sub(lambda found: _removed(found[0]), _without_named(data))


def _without_named(data: bytes) -> bytes:
    pieces, done = [], 0
    for start, end, quote_mark in sorted(named_values(data), key=lambda span: (span.start, -span.end)):
        if (start := max(start, done)) < end:
            pieces += [data[done:start], quote_mark, _removed(data[start:end]), quote_mark]
            done = end
    return b"".join([*pieces, data[done:]])


def _forms(secret: bytes) -> set[bytes]:
    in_json = msgspec.json.encode(secret.decode(errors="replace"))[1:-1]
    return {secret, in_json, quote(secret).encode(), quote(secret, safe="").encode(), quote_plus(secret).encode()}


def _removed(secret: bytes) -> bytes:
    return secret if REMOVED.fullmatch(secret) else b"[removed:%d]" % len(secret)
