import fastsim
from fastsim.model.parameters import READ_ONLY_IN_CONSULTATIONS, VARIABLE_SCALES
from fastsim.model.schema import SCORED

DESIGN = {"seeds": {"count": 5}, "conditions": ["none", "affirming", "blaming"], "model": {"days": 20}}


def swept(model, **keys):
    return fastsim.sweep(DESIGN | {"model": DESIGN["model"] | model} | keys)


def test_the_same_scale_for_every_variable_is_the_one_scale():
    assert swept(dict.fromkeys(VARIABLE_SCALES, 0.3)).runs.equals(swept({"evaluator_scale": 0.3}).runs)
    assert set(VARIABLE_SCALES) <= set(READ_ONLY_IN_CONSULTATIONS)


def test_each_variables_deltas_take_its_own_scale_and_the_common_one():
    factors = dict(zip(SCORED, (0.5, -0.25, 0, 2, 0.125), strict=True))
    model = {"evaluator_scale": 0.5} | {f"evaluator_scale.{name}": factor for name, factor in factors.items()}
    result = swept(model, record=["events", "consultations"])
    events = result.events.filter(event="consultation")
    assert len(events) > 10
    for name, factor in factors.items():
        assert (events[f"nominal_{name}"] == result.consultations[f"raw_{name}"] * factor * 0.5).all()


def test_a_grid_varies_one_variables_scale():
    runs = swept({}, grid={"evaluator_scale": {"self_reliance": [0, 1]}}).runs.filter(condition="affirming")
    unscaled, scaled = runs.partition_by("evaluator_scale_self_reliance")
    assert unscaled["stress"].equals(scaled["stress"])  # no rule reads self-reliance
    assert (unscaled["self_reliance"] - scaled["self_reliance"]).mean() > 0.01
    assert "evaluator_scale" not in runs.columns
