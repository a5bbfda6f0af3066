"""A generation, a module a stage.

    parent → propose → check → (merge → check) → judge → record
                ▲        │
                └────────┘ one retry, with the real error

`loop` runs generations one after another, and `generation` takes one attempt to its outcome. A `strand` proposes
from a `brief`; a `helix` is two strands and a `merge`.
"""
