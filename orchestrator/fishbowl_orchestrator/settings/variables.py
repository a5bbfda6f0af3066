"""Variables from the environment and from a trusted folder's `.env`."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.project import Project
from fishbowl_orchestrator.trust import is_trusted

LARGEST_FILE = 2**20


@dataclass(frozen=True)
class Variable:
    value: str = field(repr=False)
    # Where it was found, as a person would say it.
    origin: str


def read_text(path: Path) -> str:
    """A file that is not there reads as empty."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over {LARGEST_FILE:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def mark(path: Path) -> str:
    """Changes whenever the file is saved."""
    try:
        found = path.stat()
    except OSError:
        return "absent"
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def dotenv(project: Project) -> dict[str, str]:
    # A folder of this name is someone's virtual environment.
    if not is_trusted(project) or project.env_file.is_dir():
        return {}
    values = {}
    for binding in parse_stream(io.StringIO(read_text(project.env_file))):
        text = binding.original.string
        if binding.error or "\0" in text or (binding.key and binding.value is None):
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise UsageError(f"Line {line} of {project.env_file} is not of the form NAME=value.")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values


def from_dotenv(project: Project, name: str) -> Variable | None:
    value = dotenv(project).get(name, "").strip()
    return Variable(value, f"{name} in {project.env_file}") if value else None


def lookup(project: Project, name: str) -> Variable | None:
    value = os.environ.get(name, "").strip()
    return Variable(value, f"{name} in the environment") if value else from_dotenv(project, name)
