"""fishbowl runs an untrusted, self-evolving AI agent safely on a workstation."""
