from fastsim_cache import Record, answer_key

MODEL = {"spec": "mock", "temperature": 0.0}
SCHEMA = {"type": "object", "properties": {"stress": {"type": "number"}, "reason": {"type": "string"}}}


def record(
    sample=0, *, text="An answer", model=MODEL, system="Be kind.", prompt="こんにちは", schema=SCHEMA, failure=None
):
    key = answer_key(model, system, prompt, schema, sample)
    return Record(key, model, system, prompt, schema, sample, text, "served-1", 11, 7, failure)
