import re
from pathlib import Path

import typer

from fishbowl.cli.app import TOPICS, gather
from fishbowl_orchestrator.settings.load import _keys
from fishbowl_orchestrator.settings.schema import Settings

REFERENCE = (Path(__file__).parents[1] / "docs/reference.md").read_text()


def first_column(heading):
    section = REFERENCE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return {name for cell in re.findall(r"^\| (.*?) \|", section, re.M) for name in re.findall("`(.*?)`", cell)}


def test_the_reference_lists_every_command_and_setting_and_no_other():
    assert first_column("Commands") == set(typer.main.get_command(gather()).commands)
    assert first_column("Settings") == {".".join(key) for key in _keys(Settings) if len(key) > 1}


def test_each_topic_lists_the_commands_that_it_defines():
    for topic, names in TOPICS.items():
        assert set(typer.main.get_command(gather([topic])).commands) == set(names)
