"""The arena's rules and ratings."""

import importlib
from types import SimpleNamespace

import pytest

from fishbowl.evaluator import Crash
from fishbowl.starters import HERE


@pytest.fixture
def arena(monkeypatch):
    monkeypatch.syspath_prepend(HERE / "arena/evaluator")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return SimpleNamespace(**{name: importlib.import_module(name) for name in ("evaluate", "game", "matches")})


def test_each_reference_bot_earns_its_own_rating_against_the_others(arena):
    references = arena.evaluate.REFERENCES
    for bot, elo in references.items():
        matches = [
            arena.matches.Match(rival, seed, first=first)
            for rival in references
            if rival is not bot
            for seed in arena.evaluate.MAPS
            for first in (True, False)
        ]
        for match in matches:
            while not match.over:
                match.take(bot(match.game))
        assert arena.evaluate.rating(matches) == pytest.approx(elo, abs=3)


@pytest.mark.parametrize("action", ["strike", "jump", Crash("out of time")])
def test_a_crash_or_an_illegal_action_forfeits(arena, action):
    match = arena.matches.Match(arena.evaluate.dummy, 1, first=True)
    match.take(action)
    assert (match.over, match.result) == (True, 0)


def test_a_strike_pushes_hurts_more_against_a_wall_and_less_against_a_guard(arena):
    def struck(walls=(), **enemy):
        bots = arena.game.Bot((1, 1)), arena.game.Bot((2, 1), **enemy)
        return arena.game.Game(*bots, frozenset(walls), frozenset()).after("strike").me[:2]

    assert [struck(), struck([(3, 1)]), struck(guarding=True)] == [((3, 1), 6), ((2, 1), 5), ((2, 1), 7)]
