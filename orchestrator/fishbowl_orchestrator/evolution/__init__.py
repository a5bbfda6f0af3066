"""A generation, a module a stage.

    select → propose → check → (merge → check) → judge → record → learn
                ▲        │
                └────────┘ one retry, with the real error

`loop` keeps generations in flight, and `generation` takes one attempt to its outcome. A `strand` proposes from a
`brief`, as an agent (`propose`) or in one call (`rewrite`); a `helix` is two strands and a `merge`. The judge is a
`panel`, or the score that `measure` got from the evaluator as it checked the child, or both.
"""
