import fastsim


@fastsim.policy(parameters={"most": 3}, state={"visits": 0})
def capped(student, message_type, p):
    if student.visits >= p.most:
        student.count("turned_away")
        return None
    student.visits += 1
    return "affirming"


if __name__ == "__main__":
    design = {"seeds": {"count": 500}, "conditions": ["none", "affirming", "capped"]}
    result = fastsim.sweep(design | {"grid": {"capped.most": [0, 1, 2, 4, 8, 16]}}, rules=[capped])
    fastsim.report(result).figures["response_capped.most"].savefig("capped.png")
