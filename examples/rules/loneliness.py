import matplotlib.pyplot as plt
import polars as pl

import fastsim


@fastsim.rule(after="night", parameters={"rise": 0.03, "fall": 0.02, "strain": 0.05})
def solitude(student, p):
    student.loneliness += -p.fall * student.loneliness if student.school_day else p.rise
    student.stress += p.strain * student.loneliness


if __name__ == "__main__":
    design = {"seeds": {"count": 500}, "backend": "table:examples/rules/loneliness.csv", "record": ["days"]}
    design["model"] = {"holiday_start": 15, "holiday_days": 14}
    sentence = "Change in how lonely the student feels, from -0.5 to +0.5."
    design["variables"] = {"loneliness": {"initial": [0.1, 0.3], "sentence": sentence}}
    days = fastsim.sweep(design, rules=[solitude]).days
    means = days.group_by("condition", "day", maintain_order=True).agg(pl.mean("loneliness"))
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    axes.axvspan(14, 28, color="0.92", label="holiday")
    for (condition,), rows in means.group_by("condition", maintain_order=True):
        axes.plot(rows["day"], rows["loneliness"], label=condition)
    axes.set(xlabel="Day", ylabel="Mean loneliness")
    axes.legend()
    figure.savefig("loneliness.png")
