import fastsim


@fastsim.policy(parameters={"above": 0.3})
def practical(student, message_type, p):
    return "solution" if student.ai_dependence > p.above else "affirming"


if __name__ == "__main__":
    design = {"seeds": {"count": 500}, "conditions": ["none", "affirming", "solution", "practical"]}
    result = fastsim.sweep(design | {"grid": {"practical.above": [0, 0.2, 0.4, 0.6, 0.8, 1]}}, rules=[practical])
    fastsim.report(result).figures["response_practical.above"].savefig("practical.png")
