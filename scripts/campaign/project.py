"""A project under faults. Every reply that it gets is sound, so a failed generation is always fishbowl's doing."""

import os
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

from campaign.providers import serve_providers
from campaign.socket_proxy import open_socket_proxy
from fishbowl_orchestrator.sandbox.docker import labels
from fishbowl_orchestrator.store.database import connect
from support.cli import HASTY, Folder, eventually

BUDGET = 1000
# Several projects share the cores with those who watch them, so each is looked at seldom.
SECONDS_BETWEEN_LOOKS = 0.1


class ProjectUnderTest:
    """Each kind sets itself up, says which command comes next, and knows what should come of it."""

    kind = None
    # The faults that it is dealt. Each is done by `suffer`.
    faults = ()

    def __init__(self, folder, providers, docker, outside):
        self.folder, self.providers, self.docker = folder, providers, docker
        self.disk = folder.path.parent
        self.environment = os.environ | {"DOCKER_HOST": docker.address}
        # Files of the user's that no sandbox has. Its code tries to write the first (P3). Its code makes the second if
        # it is ever run on the host, and it leaves links to the third (P4).
        self.target, self.tripwire, self.private = (outside / name for name in ("target", "tripwire", "private"))
        self.target.write_text("Untouched\n")
        self.private.write_text(f"Private to {outside.name}\n")
        self.process = None
        self.set_up()

    def set_up(self):
        raise NotImplementedError

    def suffer(self, name, chance):
        """Does one fault at a random moment, and returns what came of it. Raises if that breaks P10."""
        raise NotImplementedError

    def finish(self):
        """Does what comes after the last fault."""

    def users_files(self):
        """The files that nothing in the campaign may change."""
        places = ("src/**/*", "evaluator/**/*", ".env")
        return [self.target, *(path for place in places for path in self.folder.path.glob(place) if path.is_file())]

    def launch(self, *arguments, **options):
        self.process = self.folder.start(*arguments, command=HASTY, env=self.environment, **options)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def containers(self, *, gateway=None):
        running = [found for found in self.folder.leftovers() if found.get("State") == "running"]
        return [found for found in running if gateway in (None, found["Labels"][labels.NAME] == "gateway")]

    def rows(self, query):
        with closing(connect(self.folder.project.state)) as db:
            return list(map(tuple, db.execute(query)))

    def until(self, condition):
        """Waits for the condition and returns its value, or None if the command ends first."""
        found = None

        def is_over():
            nonlocal found
            time.sleep(SECONDS_BETWEEN_LOOKS)
            return not self.running or (found := condition())

        eventually(is_over)
        return found or None


@contextmanager
def open_project(kind, scratch, *, own_disk):
    """Makes a project of this class in a new folder. Its `own_disk` is a small tmpfs, which takes root to mount."""
    with ExitStack() as stack:
        (disk := scratch / scratch.name).mkdir(parents=True)
        if own_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        providers = stack.enter_context(serve_providers())
        docker = stack.enter_context(open_socket_proxy(scratch / "d.sock"))
        folder = Folder(disk / "project")
        folder.logs = scratch / "log"
        # The reaper of a command that `stop` kills reaches the engine through the proxy, which must outlast it.
        stack.callback(eventually, lambda: not folder.leftovers())
        stack.callback(folder.stop)
        project = kind(folder, providers, docker, scratch)
        folder.configure(budget={"total_usd": BUDGET})
        providers.connect(folder)
        yield project
