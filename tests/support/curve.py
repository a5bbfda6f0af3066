"""The manual's own example of an evaluator, and replies that a model might give in it."""

from support import manual
from support.provider import KEY


def curve_project(folder, provider=None):
    for name, text in manual.files("evaluators.md", "From nothing").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if provider:
        folder.configure(provider={"base_url": provider.url})
        (folder / ".env").write_text(f"ANTHROPIC_API_KEY={KEY}\n")
    folder("trust")
    return folder


def says(text):
    return [{"type": "text", "text": text}], "end_turn"


def rewrites(formula, **helpers):
    files = {"curve": f"import math, lib\ndef height(x):\n    return {formula}\n"}
    files |= {f"lib/{name}": source for name, source in helpers.items()}
    return says("Try this\n" + "".join(f"### tools/{name}.py\n```\n{text}```\n" for name, text in files.items()))
