"""The `fishbowl` command."""
