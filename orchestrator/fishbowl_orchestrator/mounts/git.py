"""The files outside `.git` that a repository's hooks and settings lead to."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def led_to(path: Path) -> Iterator[Path]:
    """For `.git/hooks` or `.git/config`. They need not exist."""
    if path.name == "hooks" and path.is_dir():
        yield from (hook.resolve() for hook in path.iterdir() if hook.is_symlink())
    elif path.name == "config" and path.is_file():
        from dulwich.config import ConfigFile

        yield path.with_name("commondir")
        with suppress(ValueError), path.open("rb") as file:
            settings = ConfigFile.from_file(file)
            for section in settings.sections():
                for name, value in settings.items(section):
                    key, named = (section[0] + b"." + name).lower(), value.decode(errors="surrogateescape")
                    if key == b"core.hookspath":
                        yield (path.parents[1] / named).resolve()
                    elif key in (b"include.path", b"includeif.path"):
                        yield (path.parent / named).resolve()


def set_aside(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(FileNotFoundError):
            yield path.rename(path.with_name(f"{path.name}.from-sandbox-{secrets.token_hex(4)}"))
