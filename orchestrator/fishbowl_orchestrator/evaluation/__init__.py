"""Measuring a candidate, which can reach neither the key nor its score.

    evaluator/evaluate.py ◀─ worker ◀─ pipe ─▶ evaluator ─ subject ◀─ stream ─▶ a sandbox from the pool
    (the user's code, in a child process)      (this process)                    (the candidate)

Only plain data crosses each arrow. `api` is what the user's code is written against.
"""
