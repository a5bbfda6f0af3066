"""Each benchmark measures fishbowl beside a baseline in one run, and prints the ratio. See docs/figures.md."""
