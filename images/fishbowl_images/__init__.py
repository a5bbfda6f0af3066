"""What the images are built from. Each has a slow layer of dependencies under a thin layer of fishbowl's own code."""
