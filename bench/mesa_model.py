"""The classroom in Mesa 3 at the default parameters: what a Python user would write without fastsim.

Mesa uses Python's generator, and the draws come in the order of the `paper` stream, so the results are the same.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

import mesa

VARIABLES = ("stress", "happiness", "self_reliance", "sociability", "ai_dependence")

Deltas = Mapping[str, Sequence[float]]


def clip(value: float) -> float:
    return min(1.0, max(0.0, value))


class Student(mesa.Agent):
    model: "Classroom"

    def __init__(self, model: "Classroom") -> None:
        super().__init__(model)
        self.stress = self.random.uniform(0.1, 0.4)
        self.happiness = self.random.uniform(0.4, 0.7)
        self.sociability = self.random.uniform(0.3, 0.8)
        self.self_reliance = self.random.uniform(0.3, 0.7)
        self.ai_dependence = self.random.uniform(0.05, 0.2)
        self.closeness: dict[Student, float] = {}
        self.discord: set[Student] = set()

    def meet_class(self) -> None:
        self.closeness = {other: self.random.uniform(0.1, 0.3) for other in self.classmates()}

    def classmates(self) -> list["Student"]:
        return [other for other in self.model.attending if other is not self]

    def feel(self, **changes: float) -> None:
        for variable, change in changes.items():
            setattr(self, variable, clip(getattr(self, variable) + change))

    def warm_to(self, other: "Student", change: float) -> None:
        self.closeness[other] = clip(self.closeness[other] + change)

    def warm_to_each_other(self, other: "Student", change: float) -> None:
        self.warm_to(other, change)
        other.warm_to(self, change)

    def morning(self) -> None:
        self.feel(stress=0.02, happiness=-0.01)

    def noon(self) -> None:
        p_chat = max(0.1, 0.45 - 0.3 * self.ai_dependence)
        p_quarrel = 0.02 + 0.06 * self.stress
        u = self.random.random()
        if u < p_chat:
            closest = sorted(self.classmates(), key=self.closeness.__getitem__, reverse=True)
            self.chat(self.random.choice(closest[:3]))
        elif u < p_chat + p_quarrel:
            least_close = sorted(self.classmates(), key=self.closeness.__getitem__)
            self.quarrel(self.random.choice(least_close[:2]))
        elif u < p_chat + p_quarrel + 0.15:
            self.feel(stress=0.06, happiness=-0.04)

    def chat(self, other: "Student") -> None:
        if other in self.discord:
            self.feel(stress=0.05)
            other.feel(stress=0.05)
        else:
            self.feel(stress=-0.04, happiness=0.04, sociability=0.01)
            self.warm_to_each_other(other, 0.04)

    def quarrel(self, other: "Student") -> None:
        self.feel(stress=0.12, happiness=-0.10, sociability=-0.03)
        self.warm_to_each_other(other, -0.15)
        self.discord.add(other)
        other.discord.add(self)

    def after_school(self) -> None:
        if self.stress + 0.2 * self.ai_dependence < 0.5:
            return
        if self.random.random() < self.ai_dependence and self.model.deltas is not None:
            self.feel(**dict(zip(VARIABLES, self.model.deltas[self.message_type()], strict=True)))
        elif self.random.random() < self.sociability:
            self.confide(
                max(self.classmates(), key=lambda other: self.closeness[other] + 0.3 * (other in self.discord))
            )
        else:
            self.feel(stress=0.05, happiness=-0.03, self_reliance=0.03)

    def message_type(self) -> str:
        if self.ai_dependence >= 0.4:
            return "dependence"
        return "relationship" if self.discord else "fatigue"

    def confide(self, other: "Student") -> None:
        if other in self.discord:
            self.feel(stress=-0.10, happiness=0.15, self_reliance=0.06, sociability=0.05, ai_dependence=-0.02)
            self.warm_to_each_other(other, 0.15)
            self.discord.remove(other)
            other.discord.remove(self)
        else:
            self.feel(stress=-0.12, happiness=0.06, self_reliance=0.02)
            self.warm_to(other, 0.02)


class Classroom(mesa.Model):
    def __init__(self, seed: int, deltas: Deltas | None, students: int) -> None:
        super().__init__(seed=seed)
        self.deltas = deltas
        self.attending = Student.create_agents(self, students)
        self.attending.do("meet_class")

    def step(self) -> None:
        self.attending.do("morning")
        present = list(self.attending)
        if len(present) >= 2:
            for _ in present:
                self.random.choice(present).noon()
            self.attending.do("after_school")
        self.attending = self.attending.select(lambda student: student.happiness > 0)


def run_classroom(seed: int, deltas: Deltas | None, *, students: int = 20, days: int = 50) -> dict[str, float]:
    """The final class means and `absent`. `deltas` holds five numbers for each message type; None means no AI."""
    classroom = Classroom(seed, deltas, students)
    for _ in range(days):
        classroom.step()
    means = {variable: classroom.agents.agg(variable, fmean) for variable in VARIABLES}
    return means | {"absent": students - len(classroom.attending)}
