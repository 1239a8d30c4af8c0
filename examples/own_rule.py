"""From an empty file to a swept rule and its figure: `python examples/own_rule.py`."""

import fastsim


@fastsim.rule(after="morning", parameters={"amount": 0.02})
def exam_week(student, p):
    if 20 <= student.day < 25:
        student.stress += p.amount


design = {
    "seeds": {"count": 200},
    "conditions": ["none", "affirming", "solution"],
    "model": {"days": 30},
    "grid": {"exam_week.amount": [0, 0.05, 0.1, 0.15, 0.2]},
}
result = fastsim.sweep(design, rules=[exam_week])
print(result.summary.filter(outcome="ai_dependence").select("exam_week.amount", "condition", "mean"))

report = fastsim.report(result)
report.figures["response_exam_week.amount"].savefig("exam_week.png")
