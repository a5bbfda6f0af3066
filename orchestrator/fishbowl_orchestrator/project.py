"""Where things are: a project's files, and the state that a command acts on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from fishbowl_orchestrator.errors import UsageError

SETTINGS_NAME = "fishbowl.toml"
STATE_NAME = ".fishbowl"


def user_state() -> Path:
    """The user's own state folder, which is outside every project."""
    return user_state_path("fishbowl")


@dataclass(frozen=True)
class Project:
    """`root` is None when a command runs where there is no project. `visiting` is then the folder that it runs in."""

    root: Path | None
    state: Path
    visiting: Path | None = None

    @classmethod
    def at(cls, folder: Path) -> Self:
        """The project that is in this folder, or is about to be."""
        root = folder.resolve()
        state = root / STATE_NAME
        refuse_links([state])
        if state.is_dir():
            refuse_links(state.iterdir())
        elif state.exists():
            raise UsageError(f"{state} is a file, and fishbowl keeps its state in a folder of that name. Remove it.")
        return cls(root, state)

    @classmethod
    def find(cls, folder: Path) -> Self:
        if (folder / SETTINGS_NAME).exists():
            return cls.at(folder)
        return cls(None, user_state(), folder.resolve())

    @classmethod
    def require(cls, folder: Path) -> Self:
        project = cls.find(folder)
        if project.root is None:
            raise UsageError(f"There is no {SETTINGS_NAME} in {project.folder}. Run `fishbowl init` to make a project.")
        return project

    @classmethod
    def named(cls, folder: str | Path | None) -> Self:
        """A folder that a program names must be a project. With none, it is as on the command line."""
        return cls.find(Path.cwd()) if folder is None else cls.require(Path(folder))

    @property
    def folder(self) -> Path:
        return self.root or self.visiting or self.state

    @property
    def settings_file(self) -> Path:
        """With no project, the user's own settings are kept with their state."""
        return (self.root or self.state) / SETTINGS_NAME

    @property
    def env_file(self) -> Path:
        return self.folder / ".env"

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def src(self) -> Path:
        return self.folder / "src"

    @property
    def evaluator(self) -> Path:
        return self.folder / "evaluator"

    @property
    def prompts(self) -> Path:
        return self.folder / "prompts"

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"


def refuse_links(paths: Iterable[Path]) -> None:
    """A cloned folder can bring a link to anywhere, which fishbowl would then write through or show to the agent."""
    for path in paths:
        if path.is_symlink():
            raise UsageError(
                f"{path} is a link to {path.readlink()}, and fishbowl follows no link there. "
                "Remove it, or put the real thing in its place."
            )
