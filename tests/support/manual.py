"""The manual's examples, so that tests run the very text that people read."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, heading=None):
    text = (DOCS / page).read_text()
    text = text.partition(f"## {heading}\n")[2].partition("\n## ")[0] if heading else text
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.M | re.S)


def files(page, heading):
    """The blocks that begin with a path in a comment."""
    named = ((re.match(r"(?:#|<!--) ([\w/]+\.\w+)", block), block) for _, block in blocks(page, heading))
    return {found[1]: block for found, block in named if found}
