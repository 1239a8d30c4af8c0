"""The two pictures by which a learner finds their own game on a shared phone.

They are dealt and not chosen, so that friends cannot guess each other's, and nobody is told that theirs is taken.
"""

import secrets
import time
from collections.abc import Collection
from itertools import product

ANIMALS = {
    "bear": "🐻", "bee": "🐝", "cat": "🐱", "crab": "🦀", "dolphin": "🐬", "dragon": "🐉", "duck": "🦆", "eagle": "🦅",
    "fox": "🦊", "frog": "🐸", "giraffe": "🦒", "hedgehog": "🦔", "horse": "🐴", "koala": "🐨", "lion": "🦁",
    "octopus": "🐙", "owl": "🦉", "panda": "🐼", "penguin": "🐧", "rabbit": "🐰", "shark": "🦈", "tiger": "🐯",
    "turtle": "🐢", "zebra": "🦓",
}  # fmt: skip
FOODS = {
    "apples": "🍎", "avocado": "🥑", "bread": "🍞", "broccoli": "🥦", "cake": "🍰", "carrots": "🥕", "cheese": "🧀",
    "chocolate": "🍫", "coconut": "🥥", "cookies": "🍪", "corn": "🌽", "donuts": "🍩", "grapes": "🍇", "honey": "🍯",
    "lemons": "🍋", "melon": "🍉", "noodles": "🍜", "pancakes": "🥞", "pears": "🍐", "pizza": "🍕", "popcorn": "🍿",
    "rice": "🍚", "sushi": "🍣", "tacos": "🌮",
}  # fmt: skip
_FREE_GUESSES = 3
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 30, 300

Secret = tuple[str, str]


def deal(taken: Collection[Secret] = ()) -> Secret:
    every = list(product(ANIMALS, FOODS))
    return secrets.choice([secret for secret in every if secret not in taken] or every)


def in_words(secret: Secret) -> str:
    return "The {} eats {}".format(*secret)


class Guesses:
    """One phone's wrong guesses. The wait after each grows, so that a lesson is too short to try many."""

    def __init__(self) -> None:
        self._wrong, self._until = 0, 0.0

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._until - time.monotonic())

    def count_wrong(self) -> None:
        self._wrong += 1
        if self._wrong >= _FREE_GUESSES:
            wait = min(_LONGEST_WAIT_SECONDS, _FIRST_WAIT_SECONDS * 2 ** (self._wrong - _FREE_GUESSES))
            self._until = time.monotonic() + wait
