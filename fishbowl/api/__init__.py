"""What `fishbowl` exports, and the command line is built on. Import those names from `fishbowl` itself."""
