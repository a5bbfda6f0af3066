"""Helpers in a genome. Each is `tools/lib/NAME.py`, so a genome holds the versions that it was scored with.

A proposer starts from its parent `holding` all that the library offers, and the child is `trimmed` to what it names.
"""

import keyword
import re
from collections.abc import Mapping

from fishbowl_orchestrator.evaluation.code import code_of
from fishbowl_orchestrator.genome.genome import File, Genome

FOLDER = "tools/lib/"
INDEX = FOLDER + "__init__.py"
PATH = re.compile(rf"{FOLDER}([a-z][a-z0-9_]{{0,39}})\.py")
MOST_OFFERS = 3
LONGEST_HELPER = 6000


def path_of(name: str) -> str:
    return f"{FOLDER}{name}.py"


def helpers(genome: Genome) -> dict[str, bytes]:
    named = ((PATH.fullmatch(path), file) for path, file in genome.items())
    return {found[1]: file.content for found, file in named if found and _defines(file.content, found[1])}


def holding(genome: Genome, wanted: Mapping[str, bytes]) -> Genome:
    """With these helpers too, and an index of all that it then has."""
    files = {**genome, **{path_of(name): File(source) for name, source in wanted.items()}}
    imports = "".join(f"from lib.{name} import {name}\n" for name in sorted(helpers(files)))
    return dict(sorted((files | {INDEX: File(f'"""Helpers from the library."""\n\n{imports}'.encode())}).items()))


def trimmed(genome: Genome) -> Genome:
    unnamed, kept = helpers(genome), {}
    rest = {path: file for path, file in genome.items() if path not in (INDEX, *map(path_of, unnamed))}
    sources = [file.content for file in code_of(rest).values()]
    imported = any(re.search(rb"\b(import|from) lib\b", source) for source in sources)
    for source in sources:
        for name in [name for name in unnamed if _names(source, name.encode())]:
            kept[name] = unnamed.pop(name)
            sources.append(kept[name])
    return holding(rest, kept) if kept or imported else rest


def contributed(before: Genome, after: Genome) -> dict[str, bytes]:
    had = helpers(before)
    return {name: source for name, source in helpers(after).items() if had.get(name) != source}


def refusals(offers: Mapping[str, bytes]) -> dict[str, str]:
    """What is wrong that takes no sandbox to see."""
    late = dict.fromkeys(list(offers)[MOST_OFFERS:], f"a child may offer {MOST_OFFERS} helpers")
    return late | {
        name: f"it is over {LONGEST_HELPER:,} bytes" for name, s in offers.items() if len(s) > LONGEST_HELPER
    }


def _defines(source: bytes, name: str) -> bool:
    return not keyword.iskeyword(name) and bool(re.search(rb"(?m)^def %s\b" % name.encode(), source))


def _names(source: bytes, name: bytes) -> bool:
    """Errs toward yes, since the library can go by any name."""
    return bool(
        re.search(rb"""[."']%s\b|\bfrom lib import (\*|(\([^)]{0,2000}|.{0,2000})\b%s\b)""" % (name, name), source)
    )
