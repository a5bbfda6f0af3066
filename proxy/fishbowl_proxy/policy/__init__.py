"""Whether an ordinary request may leave. `hosts` and `paths` give it one spelling; `decide` holds it to the `rules`."""
