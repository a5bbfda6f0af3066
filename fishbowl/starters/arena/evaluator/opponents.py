"""The reference bots. They never change, so a rating against them means the same in every run."""

from collections.abc import Callable, Iterable
from functools import cache

from game import HILL, MOVES, Cell, Game, is_floor, shifted

Opponent = Callable[[Game], str]


def dummy(game: Game) -> str:
    return "guard"


def wanderer(game: Game) -> str:
    legal = game.legal()
    return legal[(game.played * 7 + game.me.at[0] * 3 + game.me.at[1] ** 2) % len(legal)]


def collector(game: Game) -> str:
    return _toward(game, game.crystals or HILL[:1])


def brawler(game: Game) -> str:
    return _attack(game) or _toward(game, [game.enemy.at])


def king(game: Game) -> str:
    return _attack(game) or _toward(game, HILL[:1])


def planner(game: Game) -> str:
    """Takes the action that leaves the enemy the worst best reply."""

    def worst(then: Game) -> float:
        return -_worth(then) if then.over else min(_worth(then.after(reply)) for reply in then.legal())

    return max(game.legal(), key=lambda action: worst(game.after(action)))


# Each with its Elo: the ratings that fit the matches among them on the evaluator's maps, as `rating` reckons them.
REFERENCES: dict[Opponent, int] = {wanderer: 745, collector: 823, brawler: 873, king: 1207, planner: 1533}


def _worth(game: Game) -> float:
    if game.over:
        return 1000 * (game.result - 0.5)
    far = _steps(game.walls, frozenset([*game.crystals, *HILL]))
    me, enemy = (bot.points + 2 * bot.health + 0.3 * bot.ammo - 0.5 * far[bot.at] for bot in (game.me, game.enemy))
    return me - enemy


def _attack(game: Game) -> str | None:
    return next((action for action in game.legal() if action in ("strike", "shoot")), None)


def _toward(game: Game, goals: Iterable[Cell]) -> str:
    far = _steps(game.walls, frozenset(goals))
    choices = ["guard", *(action for action in game.legal() if action in MOVES)]
    return min(choices, key=lambda action: far[shifted(game.me.at, MOVES.get(action, (0, 0)))])


@cache
def _steps(walls: frozenset[Cell], goals: frozenset[Cell]) -> dict[Cell, int]:
    """How far each cell of the floor is from the nearest goal."""
    far, queue = dict.fromkeys(goals, 0), list(goals)
    for cell in queue:
        for beside in (shifted(cell, move) for move in MOVES.values()):
            if beside not in far and is_floor(beside, walls):
                far[beside] = far[cell] + 1
                queue.append(beside)
    return far
