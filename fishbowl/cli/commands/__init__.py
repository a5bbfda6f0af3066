"""One module a command, or a family of them. Each imports the heavy parts late, to keep `--help` quick."""
