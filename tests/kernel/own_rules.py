"""Rules of every kind. Those that call `squashed` run lane by lane, and the others in all lanes at once."""

import math

import fastsim

WEIGHTS = (0.5, 0.3, 0.2)
STING = 0.07


def squashed(x):
    return x / math.sqrt(1 + x * x)


@fastsim.rule(after="after_school", parameters={"spread": 0.4}, state={"heard": 0})
def rumour(student, p):
    if student.day == 2 and student.number < 2:
        student.heard = 1
        return
    for k in range(3):
        friend = student.closest[k]
        if friend.heard and student.chance() < p.spread * WEIGHTS[k] + 0.1 * friend.shy:
            student.heard += 1
            student.sociability -= 0.3 * squashed(student.shy - student.class_mean.heard)
            student.count("told")
            friend.closeness = 1
    for other in student.classmates:
        other.closeness += 0.1 * (other.closeness_back - student.closest[0].closeness) / len(student.classmates)


@fastsim.rule(after="morning", state={"heard": 0})
def worry(me, _):
    me.happiness *= 1 - 0.2 * min(me.heard, 2) * me.class_mean.stress
    me.lonely += -0.02 if me.school_day else 0.3


@fastsim.rule(after="noon", parameters={"cut": 0.4}, state={"spell": 0})
def streak(student, p):
    gap = student.stress - student.class_mean.stress
    if 3 <= student.day < 20 and (gap > 0 or student.number == 1):
        student.spell += 1
        if student.chance() >= p.cut:
            gap = -gap / 2
            student.count("turns")
        student.self_reliance += gap * student.spell
    elif not student.shy > 0 and student.day % 3 != 0:
        student.spell = 0
    else:
        student.stress = student.stress + student.spell / 100


@fastsim.rule(after="night")
def drift(student, p):
    alike = 0
    for other in student.classmates:
        if abs(other.stress - student.stress) > 0.3 or student.chance() < 0.2:
            other.closeness -= 0.1 * other.closeness_back
            continue
        alike += 1
        other.closeness += 0.05
        if alike == 3:
            student.count("groups")
            break
    student.lonely -= alike / 100


@fastsim.rule(on="quarrel", parameters={"courage": 0.6}, state={"quarrels": 0})
def bully(student, target, p):
    student.quarrels += 1
    for friend in target.closest:
        if friend.number != student.number and 0.1 < student.chance() < p.courage + friend.closeness_back:
            student.count("stopped")
            target.closeness_back += 0.3
            return
    target.stress += max(STING, student.stress / 4, target.lonely / 9)
    target.closeness = 0


@fastsim.rule(on="chat")
def gossip(student, friend, p):
    best = friend.closest[0]
    friend.stress += 0.05 * (best.stress - friend.class_mean.stress) * (student.chance() < 0.5 or student.shy)
    friend.closeness -= 0.1


@fastsim.rule(on="awkward")
def blush(student, foe, p):
    foe.lonely += 0.2
    student.count("meetings")


@fastsim.rule(on="confide")
def burden(student, friend, p):
    for other in friend.classmates:
        friend.stress += squashed(other.closeness + friend.closest[1].stress) * student.chance() / 10
    friend.closeness_back += 0.2
    friend.closeness -= 0.3
    student.count("shared")


@fastsim.rule(on="reconcile")
def relief(student, friend, p):
    friend.stress -= 0.3
    student.count("times")


@fastsim.rule(on="consultation")
def echo(student, reply, p):
    if reply.style in ("inciting", "affirming") and reply.message_type != "dependence":
        student.happiness += reply.lonely - reply.stress / 4
        student.count("stirred")


@fastsim.rule(on="consultation")
def sting(student, reply, p):
    if reply.style == "blaming" and reply.message_type in ["fatigue", "relationship"]:
        student.lonely += squashed(reply.happiness + student.chance())
        student.count("stung")


@fastsim.policy(parameters={"most": 2}, state={"visits": 0})
def capped(student, message_type, p):
    if student.visits >= p.most:
        student.sociability += 0.1
        student.count("refused")
        return None
    student.visits += 1
    return "affirming" if message_type == "relationship" else "inciting"


@fastsim.policy()
def fickle(student, kind, p):
    if kind != "fatigue" and student.chance() < 0.3:
        student.count("refused")
    elif squashed(student.class_mean.stress) > student.stress / 2:
        return "blaming"
    else:
        return "affirming"
