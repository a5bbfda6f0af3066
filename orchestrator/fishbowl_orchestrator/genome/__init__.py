"""A genome is a set of plain files. Whether they come from a sandbox or from `data/`, `genome.admit` vets them."""
