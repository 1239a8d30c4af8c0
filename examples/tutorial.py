# %% [markdown]
# # From a first run to a report
#
# Run this file with Python, or cell by cell in an editor or in Jupyter (through Jupytext). It needs no key and no
# network, and writes the folder `tutorial`.
#
# ## One classroom
#
# Twenty students live through fifty days, once with no AI and once with each of six counselor styles.

# %%
import polars as pl

import fastsim

classroom = fastsim.run(seed=42)
print(classroom.runs.select("condition", "stress", "happiness", "ai_dependence", "absent"))
print(*classroom.sources)

# %% [markdown]
# The last line matters: these consultations use the deltas that the study measured, and no model was asked.
#
# ## What happened in it
#
# `record` keeps more tables. Here are the first students to stop attending under the inciting style.

# %%
events = fastsim.run(seed=42, conditions=["inciting"], record=["events"]).events
print(events.filter(event="absence").select("day", "student").head())

# %% [markdown]
# ## Many classrooms
#
# One classroom is an anecdote. This design runs 1,000, with the evaluator's deltas at full strength and at 30%.
# Running the cell again simulates nothing, and raising `count` adds only the new seeds.

# %%
design = {"seeds": {"count": 1000}, "record": ["days"], "arms": {"weak": {"evaluator_scale": 0.3}}}
result = fastsim.sweep(design, out="tutorial")
print(result)

# %% [markdown]
# ## Differences that you can quote
#
# Each style is compared with no AI in the same classroom. All classrooms share the same few measured answers, so the
# interval must count their error too. See how much larger `answer_se` is than `classroom_se`.

# %%
differences = fastsim.intervals(result).filter(outcome="happiness")
with pl.Config(tbl_rows=12, float_precision=3):
    print(differences.select("arm", "condition", "difference", "low", "high", "classroom_se", "answer_se"))

# %% [markdown]
# ## With models in the loop
#
# `recorded` has replies and scores that a language model wrote beforehand. Put "openai:MODEL" in its place to ask
# one yourself. `plan` says first what that would cost.

# %%
asked = {"seeds": {"count": 20}, "conditions": ["none", "solution"], "backend": "recorded"}
print(fastsim.plan(asked).calls)
print(fastsim.sweep(asked).exchanges.select("message", "reply", "raw_stress").head(3))

# %% [markdown]
# ## The report
#
# It is one file that works offline. Its figures and tables are also here in Python.

# %%
report = fastsim.report(result, out="tutorial/report.html")
print(list(report.figures))
