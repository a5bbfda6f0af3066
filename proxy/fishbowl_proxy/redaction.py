"""Taking secrets out of what is recorded. Each leaves its length behind, so that what was sent can still be weighed.

Every pattern is bounded or never backtracks, since a sandbox chooses the text.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote_to_bytes

import msgspec

from fishbowl_proxy.secrets import Scrubber

NAMES = (
    rb"token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|(?:api|access|private|secret)[-_]?key"
)
# These are too common as fields of JSON, but in a query they nearly always name a credential.
PARAMETER_NAMES = re.compile(
    rb"(?:%s|signature|session[-_]?id|assertion|(?:^|[-_.\[])(?:key|sig|auth|pwd|pass|jwt|code))[\[\]]*$" % NAMES, re.I
)
PARAMETER = re.compile(rb"(?:^|[?&;])([\w.%\[\]-]{1,64}+)=")
PARAMETER_VALUE = re.compile(rb"""[^&#\s"'\\<>]*+""")
FIELD = re.compile(rb'("[\w-]{0,32}?(?:%s)"\s{0,8}:\s{0,8}")((?:[^"\\]|\\.)++)' % NAMES, re.I)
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
    data = FIELD.sub(lambda found: found[1] + _removed(found[2]), _without_parameters(data))
    return SHAPES.sub(lambda found: _removed(found[0]), data)


def _without_parameters(data: bytes) -> bytes:
    """A harmless parameter's value is searched too, since it may be a URL with a query of its own."""
    pieces, done = [], 0
    for found in PARAMETER.finditer(data):
        if found.start() >= done and PARAMETER_NAMES.search(unquote_to_bytes(found[1])):
            value = PARAMETER_VALUE.match(data, found.end())
            assert value
            pieces += [data[done : found.end()], value[0] and _removed(value[0])]
            done = value.end()
    return b"".join([*pieces, data[done:]])


def _forms(secret: bytes) -> set[bytes]:
    in_json = msgspec.json.encode(secret.decode(errors="replace"))[1:-1]
    return {secret, in_json, quote(secret).encode(), quote(secret, safe="").encode(), quote_plus(secret).encode()}


def _removed(secret: bytes) -> bytes:
    return secret if REMOVED.fullmatch(secret) else b"[removed:%d]" % len(secret)
