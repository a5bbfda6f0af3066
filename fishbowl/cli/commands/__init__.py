"""The commands, by topic. Each imports what is slow only when it runs, so that `--help` and `status` stay quick."""
