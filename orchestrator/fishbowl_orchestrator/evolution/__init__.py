"""A generation, a module a stage.

    select parent → propose → check → judge → record
                       ▲        │
                       └────────┘ one retry, with the real error

`loop` runs generations one after another, and `generation` takes one attempt to its outcome.
"""
