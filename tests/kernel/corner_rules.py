"""Rules at Python's corners. Parameters choose the case, and by default none of them changes the class."""

import linecache
import math
import random

import fastsim

CASES = 8


@fastsim.rule(after="morning", parameters={"case": 0, "by": 1})
def simple(student, p):
    if p.case == 1:
        student.stress += 0.1 / (student.day - 2)
    if p.by == 0 or 0 < p.by < 1 / p.by or (p.by > 0 and 1 / p.by > 5):
        student.count("spared")
    if p.case == 2 and 1 / p.by > 0:
        student.count("hidden")
    if p.case == 3:
        student.happiness = p.by * p.by


def root(x):
    return math.sqrt(x)


@fastsim.rule(after="night", parameters={"case": 0}, state={"rounded": 0})
def general(student, p):
    if p.case == 1 and student.day % int(p.case - 1) == 0:
        student.count("fired")
    elif p.case == 2:
        student.stress = max(0, min(1, root(-1)))
    elif p.case == 3:
        student.stress = student.closest[student.day].stress
    elif p.case == 4:
        student.stress = 1 << (21 * student.day) > 0
    if p.case != 5:
        late = round(2.675, 2)
    student.rounded = late / 10
    while p.case == 6:
        student.stress += 1 // (student.day - 1)


@fastsim.rule(on="chat", parameters={"case": 0})
def pair(student, friend, p):
    if p.case == 1:
        friend.stress += 1 / (friend.day - 2)
    elif p.case == 2:
        friend.closeness = 1e308 * friend.day * 10


@fastsim.rule(after="noon", parameters={"by": 1})
def ties(student, p):
    for other in student.classmates:
        other.closeness *= p.by * p.by


def number(rng, depth):
    if not depth:
        return rng.choice(["p.x", "p.x", "student.day", "student.number", "student.stress", "2", "-0.5", "True", "z"])
    forms = [f"({{}} {sign} {{}})" for sign in (*"+-*//", "and", "or", "!=")]
    forms += ["min({}, {})", "max({}, {}, 0.3)", "(abs({}) - {})", "({} if not {} else student.day % 2)"]
    return rng.choice(forms).format(number(rng, depth - 1), number(rng, rng.randrange(depth)))


def condition(rng, depth):
    if depth:
        return f"({condition(rng, depth - 1)} {rng.choice(['and', 'or'])} {condition(rng, depth - 1)})"
    return (
        "".join(f"{number(rng, 1)} {rng.choice(['<', '<=', '==', '>', '!='])} " for _ in range(rng.randint(1, 2)))
        + "p.x"
    )


def generated():
    rng, text, names = random.Random(3), "def probe(student, p):\n    z = 1\n", {}
    for k in range(CASES):
        text += f"    if p.case == {k}:\n        if {condition(rng, k % 2)}:\n            z = {number(rng, 2)}\n"
    text += "    student.probed = z\n"
    linecache.cache["probe.py"] = len(text), None, text.splitlines(True), "probe.py"
    exec(compile(text, "probe.py", "exec"), names)
    return names["probe"]


plain_probe = generated()
probe = fastsim.rule(after="night", parameters={"case": -1, "x": 0}, state={"probed": 0})(plain_probe)
