import fastsim

RELIEF = 0.25


def eased(stress):
    return stress * (1 - RELIEF)


@fastsim.rule(after="noon", parameters={"chance": 0.3}, state={"visits": 0})
def nurse(student, p):
    friend = student.closest[0]
    if student.chance() < p.chance + friend.closeness / 4 or student.number == 1:
        student.stress = eased(student.stress)
        student.visits += 1
        student.count("seen")
