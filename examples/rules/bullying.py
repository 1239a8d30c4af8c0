import matplotlib.pyplot as plt

import fastsim


@fastsim.rule(on="quarrel", parameters={"hurt": 0.15, "courage": 0.8})
def bullying(student, target, p):
    for friend in target.closest:
        if friend.number != student.number and student.chance() < p.courage * friend.closeness_back:
            student.count("stopped")
            return
    target.stress += p.hurt
    target.happiness -= p.hurt
    student.count("hurt_targets")


if __name__ == "__main__":
    design = {"seeds": {"count": 500}, "conditions": ["none"], "grid": {"bullying.hurt": [0, 0.1, 0.2, 0.3]}}
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    for network in ("circles", "stars"):
        result = fastsim.sweep(design | {"ties": f"examples/rules/{network}.csv"}, rules=[bullying])
        absent = result.summary.filter(outcome="absent")
        axes.errorbar(absent["bullying.hurt"], absent["mean"], 1.96 * (absent["variance"] / 500).sqrt(), label=network)
    axes.set(xlabel="bullying.hurt", ylabel="Absent students on day 50")
    axes.legend()
    figure.savefig("bullying.png")
