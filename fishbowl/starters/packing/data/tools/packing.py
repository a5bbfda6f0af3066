"""One circle in the middle and two rings around it, each circle as large as the others leave room for."""

import math

RINGS = [
    {"count": 8, "reach": 0.22, "turn": 0.1, "squareness": 0.1},
    {"count": 17, "reach": 0.38, "turn": 0.2, "squareness": 0.1},
]
# How much of its room each circle takes in the first pass. The second gives it all that is left.
GREED = 0.7


def pack():
    centres = [[1 / 2, 1 / 2]]
    for ring in RINGS:
        for place in range(ring["count"]):
            angle = ring["turn"] + math.tau * place / ring["count"]
            centres.append(on_ring(angle, ring["reach"], ring["squareness"]))
    radii = [0] * len(centres)
    for share in (min(abs(GREED), 1), 1):
        for index, centre in enumerate(centres):
            others = [[*other, radii[i]] for i, other in enumerate(centres) if i != index]
            radii[index] = share * room(centre, others)
    return [[x, y, radius] for (x, y), radius in zip(centres, radii, strict=True)]


def on_ring(angle, reach, squareness):
    """A point on a ring about the middle of the square. The ring is round at squareness 0, and square at 1.

    >>> on_ring(0, 1 / 4, 1)
    [0.75, 0.5]
    """
    x, y = math.cos(angle), math.sin(angle)
    reach *= 1 - squareness + squareness / max(abs(x), abs(y))
    return [min(max(1 / 2 + reach * along, 0), 1) for along in (x, y)]


def room(centre, circles):
    """The largest radius at this centre that clears the edges and the circles, which are [x, y, radius].

    >>> room([1 / 2, 1 / 2], [[1 / 2, 1 / 8, 1 / 8]])
    0.25
    """
    x, y = centre
    return max(0, min(x, y, 1 - x, 1 - y, *(math.hypot(x - u, y - v) - radius for u, v, radius in circles)))
