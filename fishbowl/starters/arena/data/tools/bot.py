"""Gives each legal action a worth, and takes the highest."""

import math

WEIGHTS = {
    "strike": 0.3,
    "shoot": 0.2,
    "guard": 0.1,
    "near_hill": 0.1,
    "near_crystal": 0.4,
    "near_enemy": -0.2,
    "in_line": 0.1,
    "retreat_when_hurt": 0.2,
}


def act(state, lib):
    return max(state["legal"], key=lambda action: worth(state, action))


def worth(state, action):
    me, enemy = state["me"], state["enemy"]
    here, there = me["at"], moved(me["at"], action)

    def nearer(cells):
        return nearest(here, cells) - nearest(there, cells)

    hurt = math.tanh(enemy["health"] - me["health"])
    return (
        WEIGHTS.get(action, 0)
        + WEIGHTS["near_hill"] * nearer(state["hill"])
        + WEIGHTS["near_crystal"] * nearer(state["crystals"])
        + (WEIGHTS["near_enemy"] - WEIGHTS["retreat_when_hurt"] * hurt) * nearer([enemy["at"]])
        + WEIGHTS["in_line"] * in_line(there, enemy["at"])
    )


def moved(cell, action):
    """Where an action leaves a bot that stood in this cell.

    >>> moved([3, 3], "north")
    [3, 2]
    """
    dx, dy = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}.get(action, (0, 0))
    return [cell[0] + dx, cell[1] + dy]


def nearest(cell, cells):
    """The distance to the nearest of some cells as the crow flies, or 0 if there are none.

    >>> nearest([0, 0], [[3, 4], [8, 8]])
    5.0
    """
    return min((math.dist(cell, other) for other in cells), default=0)


def in_line(cell, other):
    """Whether two cells share a row or a column.

    >>> in_line([2, 5], [2, 0])
    True
    """
    return cell[0] == other[0] or cell[1] == other[1]
