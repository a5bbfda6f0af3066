import json
import time
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fishbowl_proxy.redaction import redact

# The secret is between the angle quotes.
NAMED = [
    "A=1\nDB_PASSWORD=«hunter2»\nB=2",
    "A=1\\nDB_PASSWORD=«hunter2»\\nB=2",
    "A=1\nexport GITHUB_TOKEN=«a(b)&c»\n",
    "run with STRIPE_KEY=«hunter2» set",
    "db:\n  password: «two words»\n  user: me",
    '[db]\ntoken = "«hunter2»"\nsecret = «hunter2»\n',
    "login(user, password='«hunter2»')",
    'token: str = "«hunter2»"',
    'use {"password": "«hunter2»"} here',
    'x = "{\\"password\\": \\"«hunter2»\\"}"',
    '{"password": "«hunter2»", "token": ["«a»", "«b»"], "max_tokens": 5}',
    "curl -H 'Authorization: «Basic aGk=»' there",
    '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n«hunter2»\r\n--b--',
    "/a?next=http%3A%2F%2Fh%3Ftoken%3D«hunter2»%26b%3D1&c=2",
    "/a?next=" + quote(quote("http://h?token=", safe="")) + "«hunter2»",
    "/a?db=postgres://u:«hun@ter2»@host/db",
    "/a?db=postgres%3A%2F%2Fu%3A«hunter2»%40host",
    "/a#access_token=«hunter2»&b=1",
    "/a?password=«ab'hunter2»&b=1",
    '/a?password=«ab"<hunter2»&b',
    "see /a?password=«ab'hunter2» now",
]
CODE = """def login(token: str, password: str | None = None):
    token = read_token(path)
    if token == other or not password:
        password = input("Password: ")
    return Client(token=token, api_key=self.key, url="http://host:80/a@b", max_tokens=5)
"""


def cleaned(text):
    return redact(text.encode()).decode()


@pytest.mark.parametrize("marked", NAMED)
def test_a_named_value_goes_from_text_and_from_a_string_of_json(marked):
    pieces = marked.replace("»", "«").split("«")
    text = "".join(pieces)
    left = "".join(f"[removed:{len(piece)}]" if number % 2 else piece for number, piece in enumerate(pieces))
    assert cleaned(text) == cleaned(left) == left
    if not any('"' in secret for secret in pieces[1::2]):
        assert json.loads(cleaned(json.dumps({"content": text}))) == {"content": left}
        event = "event: delta\ndata: {}\n\n"
        assert cleaned(event.format(json.dumps([json.dumps(text)]))) == event.format(json.dumps([json.dumps(left)]))


def test_a_number_becomes_a_string_at_any_depth():
    outer = json.loads(cleaned(json.dumps({"token": 12345678, "arguments": json.dumps({"token": 12345678})})))
    assert outer["token"] == json.loads(outer["arguments"])["token"] == "[removed:8]"


def test_json_that_was_cut_short_loses_its_secrets_too():
    assert cleaned('{"content": "a\\nTOKEN=hunter2\\') == '{"content": "a\\nTOKEN=[removed:7]\\'


def test_source_code_stays_readable():
    assert (cleaned(CODE), cleaned(json.dumps(CODE))) == (CODE, json.dumps(CODE))


PIECES = ["token", '"token":', "=", ": ", '"', "'", "\\", "\n", "1", "%22", "%3D", "://u:", "@", "😀", "{", "[", "?"]
TEXTS = st.lists(st.sampled_from(PIECES)).map("".join)


@given(
    st.dictionaries(TEXTS, TEXTS | st.floats(allow_nan=False, allow_infinity=False) | st.lists(TEXTS)), st.booleans()
)
def test_json_stays_json(document, only_ascii):
    assert isinstance(json.loads(cleaned(json.dumps(document, ensure_ascii=only_ascii))), dict)


@pytest.mark.parametrize(
    "piece",
    ["token=", "token: f(", ' token="\\', "://a:", "%25", "a", '"token":[', '\\"', 'name="token"\n', "\n", ":", " "],
)
def test_no_text_takes_quadratic_time(piece):
    began = time.process_time()
    redact(piece.encode() * (60_000 // len(piece)) + b"%=!")
    assert time.process_time() - began < 1
