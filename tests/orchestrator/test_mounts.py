import os
import socket
import subprocess
from pathlib import Path

import pytest

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.hazards import Hazards
from fishbowl_orchestrator.mounts.plan import parse_mount, plan_mounts
from fishbowl_orchestrator.sandbox.interface import Mount
from fishbowl_orchestrator.settings.load import load_settings
from support.provider import KEY


@pytest.fixture
def plan(project, monkeypatch):
    monkeypatch.chdir(project.path)
    subprocess.run(["git", "init", "-q"], check=True)
    hazards = Hazards.of(project.project, load_settings(project.project))
    return lambda text: plan_mounts([parse_mount(text)], hazards, project / "empty")


def test_a_mount_is_read_only_and_at_its_own_path_unless_told(plan, project):
    source = project / "src"
    assert [parse_mount(text) for text in ("src", "src:rw", "src:/in/", "./src:/in:rw")] == [
        Mount(source, str(source)),
        Mount(source, str(source), True),
        Mount(source, "/in"),
        Mount(source, "/in", True),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("missing", "does not exist"),
        ("src:relative", "absolute DEST"),
        ("src:/opt", "would cover /opt/fishbowl"),
        ("/proc/self", "kernel"),
        (".env", "holds ANTHROPIC_API_KEY"),
        (".fishbowl/genomes.git", "fishbowl's state"),
        (".git/hooks:rw", "git on this machine runs"),
        ("fishbowl.toml:rw", "fishbowl trusts it"),
    ],
)
def test_a_mount_that_is_itself_a_hazard_is_refused(plan, text, words):
    with pytest.raises(UsageError, match=words):
        plan(text)


def test_a_socket_is_refused_even_through_a_link_and_hidden_inside_a_folder(plan, project):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("src/agent.sock")
    os.mkfifo("src/pipe")
    (project / "link").symlink_to("src/agent.sock")
    with pytest.raises(UsageError, match="socket"):
        plan("link")
    assert {hazard.path.name for hazard in plan("src").covered} == {"agent.sock", "pipe"}


def test_a_home_folder_shows_neither_trust_nor_profiles(plan, provider, home):
    provider.write_profile(home)
    assert set(plan(f"{home}:/home").hidden_folders) == {"/home/.config/anthropic", "/home/.local/state/fishbowl"}


def rewrite(path):
    path.unlink()
    path.write_text("anything")


def bind(path):
    Path(path).parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda p: rewrite(p / ".env"), ".env was replaced"),
        (lambda p: bind("src/new/late.sock"), "late.sock appeared"),
        (lambda p: (p / "data/key.txt").write_text(KEY), "holds ANTHROPIC_API_KEY"),
    ],
)
def test_a_hazard_that_comes_later_is_noticed(plan, project, change, words):
    watch = plan(".").watch
    (project / "harmless.txt").touch()
    assert list(watch.look()) == []
    change(project)
    assert words in next(watch.look())


def test_what_git_is_led_to_is_protected_even_with_no_head(plan, project):
    subprocess.run("git config core.hooksPath .husky; git config include.path ../more.cfg", shell=True, check=True)
    (project / ".husky").mkdir()
    (project / ".git/hooks/pre-push").symlink_to("../../src/notes.md")
    (project / ".git/HEAD").unlink()
    found = plan(".:/repo:rw")
    protected = {target for target, mount in found.mounts.items() if not mount.writable}
    assert protected >= {"/repo/.git/config", "/repo/.git/hooks", "/repo/.husky", "/repo/src/notes.md"}
    assert set(found.watch.absent) == {project / ".git/commondir", project / "more.cfg"}
