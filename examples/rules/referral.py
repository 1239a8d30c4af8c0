import fastsim


@fastsim.policy(parameters={"uptake": 0.5}, state={"sessions_left": 0})
def referral(student, message_type, p):
    if message_type == "dependence" and not student.sessions_left and student.chance() < p.uptake:
        student.sessions_left = 5
    return None if student.sessions_left else "affirming"


@fastsim.rule(after="noon", parameters={"relief": 0.05}, state={"sessions_left": 0})
def school_counsellor(student, p):
    if student.sessions_left:
        student.sessions_left -= 1
        student.stress -= p.relief
        student.ai_dependence -= p.relief
        student.count("sessions")


if __name__ == "__main__":
    design = {"seeds": {"count": 500}, "conditions": ["none", "affirming", "referral"]}
    design["grid"] = {"referral.uptake": [0, 0.1, 0.25, 0.5, 1]}
    result = fastsim.sweep(design, rules=[referral, school_counsellor])
    fastsim.report(result).figures["response_referral.uptake"].savefig("referral.png")
