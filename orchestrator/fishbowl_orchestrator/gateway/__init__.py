"""The host's end of the gateway."""
