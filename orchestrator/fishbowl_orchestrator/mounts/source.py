"""The project's `src/`, as proposers and checks see it."""

from dataclasses import replace

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.hazards import Hazards
from fishbowl_orchestrator.mounts.watch import Watch
from fishbowl_orchestrator.project import Project, refuse_links
from fishbowl_orchestrator.sandbox.interface import SRC, Mount, Spec
from fishbowl_orchestrator.settings.schema import Settings


def with_source(spec: Spec, project: Project, settings: Settings) -> tuple[Spec, Watch]:
    """Looks again for every sandbox, since the user works in `src/` while the run goes on."""
    refuse_links([project.src])
    watch = Watch(Hazards.of(project, settings))
    if not project.src.is_dir():
        return replace(spec, hidden=(SRC,)), watch
    for hazard in watch.survey(project.src):
        if hazard.hide:
            raise UsageError(f"{hazard.path} cannot be shown to the agent: {hazard.why}. Move it out of src/.")
    return replace(spec, mounts=(Mount(project.src, SRC),)), watch
