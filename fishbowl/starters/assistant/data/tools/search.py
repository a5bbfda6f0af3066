"""Find the lines in the person's notes that hold all the given words."""

import argparse
from pathlib import Path


def matching_lines(text, words):
    wanted = [word.casefold() for word in words]
    lines = enumerate(text.splitlines(), 1)
    return [(number, line.strip()) for number, line in lines if all(word in line.casefold() for word in wanted)]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--folder", type=Path, default=Path("/work/src"))
    options = parser.parse_args(argv)
    for path in sorted(options.folder.rglob("*.md")):
        for number, line in matching_lines(path.read_text("utf-8-sig", "replace"), options.words):
            print(f"{path.relative_to(options.folder)}:{number}: {line}")


if __name__ == "__main__":
    main()
