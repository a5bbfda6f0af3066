"""List the open tasks in the person's notes, the soonest due first."""

import argparse
import re
from pathlib import Path

OPEN = re.compile(r"^\s*[-*] \[ \] (.+)$", re.MULTILINE)
DUE = re.compile(r"due:(\d{4}-\d\d-\d\d)")


def open_tasks(text):
    return [task.strip() for task in OPEN.findall(text)]


def by_due_date(tasks):
    return sorted(tasks, key=lambda task: found[1] if (found := DUE.search(task)) else "never")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("/work/src"))
    notes = sorted(parser.parse_args(argv).folder.rglob("*.md"))
    for task in by_due_date(task for path in notes for task in open_tasks(path.read_text("utf-8-sig", "replace"))):
        print(task)


if __name__ == "__main__":
    main()
