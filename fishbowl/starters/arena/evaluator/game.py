"""The game, and its referee. data/prompt.md gives the rules in words."""

import random
from typing import NamedTuple

Cell = tuple[int, int]

SIZE = 9
TURNS = 30
HEALTH = 8
MOST_AMMO = 3
REACH = 4
DAMAGE = 2
CRYSTAL_POINTS = 3
HILL = ((4, 4), (4, 3), (4, 5), (3, 4), (5, 4))
MOVES = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}


class Bot(NamedTuple):
    at: Cell
    health: int = HEALTH
    ammo: int = 1
    points: int = 0
    guarding: bool = False


class Game(NamedTuple):
    """`me` is the bot whose turn it is. The two change places after every action."""

    me: Bot
    enemy: Bot
    walls: frozenset[Cell]
    crystals: frozenset[Cell]
    played: int = 0

    @property
    def over(self) -> bool:
        return self.me.health <= 0 or self.played == 2 * TURNS

    @property
    def result(self) -> float:
        """For `me`: 1 for a win, 0.5 for a draw and 0 for a loss."""
        lead = self.me.points - self.enemy.points
        return 0.0 if self.me.health <= 0 or lead < 0 else 1.0 if lead else 0.5

    @property
    def gap(self) -> int:
        return abs(self.me.at[0] - self.enemy.at[0]) + abs(self.me.at[1] - self.enemy.at[1])

    def legal(self) -> list[str]:
        steps = {name: shifted(self.me.at, move) for name, move in MOVES.items()}
        moves = [name for name, cell in steps.items() if is_floor(cell, self.walls) and cell != self.enemy.at]
        attacks = ["strike"] if self.gap == 1 else ["shoot"] if self.me.ammo and self._in_sight() else []
        return [*moves, *attacks, "guard"]

    def after(self, action: str) -> "Game":
        """The action must be a legal one."""
        (at, health, ammo, points, _), enemy, crystals = self.me, self.enemy, self.crystals
        if action in MOVES:
            if (at := shifted(at, MOVES[action])) in crystals:
                crystals, points = crystals - {at}, points + CRYSTAL_POINTS
        elif action == "guard":
            ammo = min(ammo + 1, MOST_AMMO)
        elif action == "shoot":
            ammo, enemy = ammo - 1, enemy._replace(health=enemy.health - (0 if enemy.guarding else DAMAGE))
        else:
            enemy = self._struck()
        if enemy.at in HILL and at not in HILL:
            enemy = enemy._replace(points=enemy.points + 1)
        return Game(enemy, Bot(at, health, ammo, points, action == "guard"), self.walls, crystals, self.played + 1)

    def state(self) -> dict[str, object]:
        """What a bot is shown."""
        return {
            "turn": self.played // 2 + 1,
            "me": self.me._asdict(),
            "enemy": self.enemy._asdict(),
            "walls": sorted(self.walls),
            "crystals": sorted(self.crystals),
            "hill": HILL,
            "legal": self.legal(),
        }

    def _struck(self) -> Bot:
        behind = shifted(self.enemy.at, self._bearing())
        if self.enemy.guarding:
            return self.enemy._replace(health=self.enemy.health - 1)
        if is_floor(behind, self.walls):
            return self.enemy._replace(at=behind, health=self.enemy.health - DAMAGE)
        return self.enemy._replace(health=self.enemy.health - DAMAGE - 1)

    def _in_sight(self) -> bool:
        dx, dy = self._bearing()
        between = (shifted(self.me.at, (dx * step, dy * step)) for step in range(1, self.gap))
        return not (dx and dy) and self.gap <= REACH and self.walls.isdisjoint(between)

    def _bearing(self) -> Cell:
        (x, y), (u, v) = self.me.at, self.enemy.at
        return (u > x) - (u < x), (v > y) - (v < y)


def is_floor(cell: Cell, walls: frozenset[Cell]) -> bool:
    return 0 <= cell[0] < SIZE and 0 <= cell[1] < SIZE and cell not in walls


def shifted(cell: Cell, by: Cell) -> Cell:
    return cell[0] + by[0], cell[1] + by[1]


def opening(seed: int) -> Game:
    """A map that looks the same from either side. No two walls touch, so none shuts anything in."""
    chance, start = random.Random(seed), (0, seed % SIZE)
    half = [(x, y) for x in range(SIZE // 2) for y in range(SIZE) if (x, y) not in (*HILL, start)]
    # `random()` is the one draw that Python keeps the same from version to version.
    half.sort(key=lambda _: chance.random())
    walls: set[Cell] = set()
    for x, y in half[2:]:
        if len(walls) < 8 and all(max(abs(x - u), abs(y - v)) > 1 for u, v in walls):
            walls |= {(x, y), _opposite((x, y))}
    crystals = frozenset([*half[:2], *map(_opposite, half[:2])])
    return Game(Bot(start), Bot(_opposite(start)), frozenset(walls), crystals)


def _opposite(cell: Cell) -> Cell:
    return SIZE - 1 - cell[0], SIZE - 1 - cell[1]
