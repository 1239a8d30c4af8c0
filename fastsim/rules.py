"""Three rules that are off unless you name them. They are our own assumptions, and no part of the study.

They use only what your own rules can: copy one to start from. Folders record their source, so none is ever edited.
"""

from typing import Any

import fastsim

__all__ = ["family", "mood", "teacher"]


@fastsim.rule(after="noon", parameters={"below": 0.25, "probability": 0.1, "happiness": 0.08, "stress": -0.08})
def teacher(student: Any, p: Any) -> None:
    """A teacher may notice a student whose happiness is below `below`, and talk with them."""
    if student.happiness < p.below and student.chance() < p.probability:
        student.happiness += p.happiness
        student.stress += p.stress
        student.count("talks")


@fastsim.rule(after="night", parameters={"probability": 0.3, "relief": 0.05})
def family(student: Any, p: Any) -> None:
    """An evening with the family may take away the share `relief` of a student's stress."""
    if student.chance() < p.probability:
        student.stress -= p.relief * student.stress
        student.count("evenings")


@fastsim.rule(after="noon", parameters={"rate": 0.01})
def mood(student: Any, p: Any) -> None:
    """Happiness moves toward that of each of the three closest classmates, the more the closer they are."""
    pull = 0.0
    for friend in student.closest:
        pull += friend.closeness * (friend.happiness - student.happiness)
    student.happiness += p.rate * pull
