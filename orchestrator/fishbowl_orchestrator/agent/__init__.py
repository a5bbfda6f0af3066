"""Putting the genome to work: the `driver` that `up` and `ask` share, the host's own calls, and a person's tasks."""
