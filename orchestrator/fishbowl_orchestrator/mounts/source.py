"""The project's `src/`, as proposers and checks see it."""

from dataclasses import replace

from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.mounts.hazards import Hazards
from fishbowl_orchestrator.project import Project, refuse_links
from fishbowl_orchestrator.sandbox.interface import SRC, Mount, Spec
from fishbowl_orchestrator.settings.schema import Settings


def source_mounts(spec: Spec, project: Project, settings: Settings) -> Spec:
    """Looks again for every sandbox, since the user works in `src/` while the run goes on."""
    refuse_links([project.src])
    if not project.src.is_dir():
        return replace(spec, hidden=(SRC,))
    for hazard in Hazards.of(project, settings).below(project.src):
        if hazard.hide:
            raise UsageError(f"{hazard.path} cannot be shown to the agent: {hazard.why}. Move it out of src/.")
    return replace(spec, mounts=(Mount(project.src, SRC),))
