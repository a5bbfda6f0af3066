"""The provider's model routes: what may be asked of them, what a reply cost, and why a call failed."""

from fishbowl_proxy.providers.anthropic import ANTHROPIC
from fishbowl_proxy.providers.openai import OPENAI

DIALECTS = {"anthropic": ANTHROPIC, "openai": OPENAI}
