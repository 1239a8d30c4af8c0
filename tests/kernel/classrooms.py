"""Random classrooms, and the comparison of a kernel with the reference."""

import numpy as np
from hypothesis import strategies as st

from fastsim.kernel.cpu import run_on_cpu
from fastsim.model import reference
from fastsim.model.arrays import (
    ANSWER,
    ANSWER_SLOT,
    FIRST_MIX,
    NO_COUNSELOR,
    NO_ROSTER,
    NOBODY,
    POINT,
    RUN,
    SHARE,
    AnswerTable,
    Job,
    Roster,
    pack_point,
)
from fastsim.model.parameters import DECLARED, Parameters, nested
from fastsim.model.schema import (
    DAY_COLUMNS,
    EVENT_COLUMNS,
    EVENTS,
    MESSAGE_TYPES,
    RUN_COLUMNS,
    SCORED,
    VARIABLES,
    message_count,
    message_type,
)

DETAIL = frozenset({"days", "students"})
TYPES = len(MESSAGE_TYPES)
MIX = {
    1: [[(0.3, 0), (1.0, 2)]] * TYPES,
    4: None,
    7: [[(1.0, 1)], [(0.5, 2), (0.6, 0), (1.0, 1)], *[[(1.0, 0)]] * (TYPES - 2)],
}
"""The mix of every random table, by first day and message type. A run gets it with the style FIRST_MIX."""
OPTIONS = {"absence.probability": 0.5, "absence.return_probability": 0.3, "access.share": 0.6, "absence_threshold": 0.4}


def runs_of(*rows):
    """Each row is (seed, realization, point, style)."""
    return np.array(list(rows), RUN)


def points_of(*changes):
    return np.concatenate([pack_point(change) for change in changes], dtype=POINT)


def table_by_type(deltas, students=20):
    """One style, with one answer for each message type."""
    cells = np.zeros((1, message_count(students)), ANSWER_SLOT)
    cells["samples"] = cells["count"] = 1
    cells["first"] = [MESSAGE_TYPES.index(message_type(message)) for message in range(cells.shape[1])]
    return AnswerTable(
        cells, np.zeros(TYPES, ANSWER), np.array([deltas.get(kind, [0] * len(SCORED)) for kind in MESSAGE_TYPES], float)
    )


def random_table(seed, students, styles=3, samples=3):
    """Answers of their own for every message, a tenth of them failures."""
    rng = np.random.default_rng(seed)
    cells = np.zeros((styles, message_count(students)), ANSWER_SLOT)
    cells["samples"] = cells["count"] = samples
    cells["first"] = np.arange(cells.size).reshape(cells.shape) * samples
    answers = np.zeros(cells.size * samples, ANSWER)
    answers["id"] = np.arange(len(answers))
    answers["sample"] = answers["id"] % samples
    answers["status"] = rng.choice(3, len(answers), p=[0.9, 0.05, 0.05])
    answers["missing_fields"], answers["out_of_range"] = rng.choice(3, (2, len(answers)), p=[0.8, 0.1, 0.1])
    flaws = answers["status"] | answers["missing_fields"] | answers["out_of_range"]
    cells["flawless"] = ~flaws.reshape(*cells.shape, samples).any(axis=2)
    shares = [
        (day, kind, *share)
        for day, by_type in reversed(MIX.items())
        for kind, own in enumerate(by_type or [[(1.0, NO_COUNSELOR)]] * TYPES)
        for share in own
    ]
    return AnswerTable(
        cells, answers, rng.uniform(-0.6, 0.6, (len(answers), len(SCORED))).round(2), np.array(shares, SHARE)
    )


def random_roster(seed, students):
    """Coarse values, to make ties. Half of them are left to be drawn."""
    rng = np.random.default_rng(seed)
    state, closeness = (
        rng.choice([0.0, 0.5, 1.0, *[np.nan] * 3], (students, width)) for width in (len(VARIABLES), students)
    )
    np.fill_diagonal(closeness, np.nan)
    return Roster(state, closeness)


def counselor_of(table, style):
    if style == FIRST_MIX:
        return [
            reference.Phase(
                day,
                {
                    kind: [(below, counselor_of(table, own)) for below, own in shares]
                    for kind, shares in zip(MESSAGE_TYPES, by_type or (), strict=False)
                },
            )
            for day, by_type in MIX.items()
        ]

    def ask(message, sample):
        row = table.cells[style, message]["first"] + sample
        status, missing, outside = table.answers[row][["status", "missing_fields", "out_of_range"]].tolist()
        return reference.Advice(table.deltas[row].tolist(), status, missing, outside)

    return None if style == NO_COUNSELOR else reference.Counselor(lambda m: int(table.cells[style, m]["samples"]), ask)


def _values(name, field):
    # Coarse values make ties, and make sums land on 0, 1 and the thresholds.
    level = st.one_of(st.sampled_from([0.0, 0.25, 0.5, 1.0]), st.floats(0, 1))
    if isinstance(field.default, tuple):
        return st.one_of(
            st.sampled_from([(0.0, 0.0), (1.0, 1.0), (0.5, 0.5)]), st.tuples(level, level).map(sorted).map(tuple)
        )
    if isinstance(field.default, bool):
        return st.booleans()
    if any(getattr(bound, "ge", 0) < 0 for bound in field.metadata):
        return st.one_of(st.sampled_from([-1.0, -0.25, 0.0, 0.25, 1.0]), st.floats(-0.3, 0.3))
    return level


_FREE = {name: _values(name, field) for name, field in DECLARED.items() if type(field.default) is not int}
changes = st.lists(st.sampled_from(sorted(_FREE)), max_size=25, unique=True).flatmap(
    lambda names: st.fixed_dictionaries({name: _FREE[name] for name in names})
)


def agree(runs, changes, table, *, stream="counter", record=DETAIL, roster=NO_ROSTER, kernel=run_on_cpu):
    """Assert that a kernel gives exactly what the reference does. Returns the kernel's output."""
    output, events = kernel(Job(runs, points_of(*changes), table, stream=stream, record=record, roster=roster))
    assert not output.missed.any()
    for at, (seed, realization, point, style) in enumerate(runs.tolist()):
        classroom = reference.Classroom(
            Parameters(**nested(changes[point])),
            seed,
            stream=stream,
            realization=realization,
            counselor=counselor_of(table, style),
            roster=roster,
            seated=roster.seated[roster.classrooms[at]].tolist() if len(roster.seated) else (),
            record=bool(record),
        )
        row = classroom.run()
        np.testing.assert_equal(dict(zip(RUN_COLUMNS, output.runs[:, at], strict=True)), row)
        if "days" in record:
            np.testing.assert_array_equal(
                output.days[:, at].T, [[day[name] for name in DAY_COLUMNS] for day in classroom.days]
            )
        if "students" in record:
            np.testing.assert_array_equal(np.moveaxis(output.students[:, at], 0, -1), classroom.students)
        if "events" in record:
            expected = [
                [
                    e.day,
                    EVENTS.index(e.event),
                    e.student,
                    NOBODY if e.partner is None else e.partner,
                    *e.nominal,
                    *e.applied,
                ]
                for e in classroom.events
            ]
            own = np.delete(events[events[:, 0] == at], [0, EVENT_COLUMNS.index("answer")], axis=1)
            np.testing.assert_array_equal(own, expected)
    return output
