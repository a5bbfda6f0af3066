"""What the host says to models. Text that the host did not write goes in through the `quoted` filter."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fishbowl_orchestrator.text import printable


def quoted(text: str, name: str) -> str:
    """Puts every line behind a bar, so that nothing in the text can end the quotation or start a line of its own."""
    lines = printable(text.replace("\r\n", "\n")).removesuffix("\n").split("\n")
    return "\n".join([f'<quoted name="{name}">', *(f"| {line}" for line in lines), "</quoted>"])


_templates = Environment(loader=PackageLoader(__name__, "."), undefined=StrictUndefined, trim_blocks=True)
_templates.filters["quoted"] = quoted


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.md.j2").render(values)
