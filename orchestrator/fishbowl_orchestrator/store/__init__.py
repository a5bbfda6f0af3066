"""The state folder: SQLite is the commit point, and git refs and `data/` are derived from it."""
