"""The content security policy."""

import base64
import hashlib


def content_policy(*, script: str, style: str, connect: str) -> str:
    """With Trusted Types required and no policy allowed, the browser itself refuses to turn a string into markup."""
    return (
        f"default-src 'none'; script-src {script}; style-src {style}; connect-src {connect}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )


def by_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
