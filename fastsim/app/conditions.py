"""What each condition and each rule means, in a phrase."""

import ast
from functools import lru_cache

from fastsim.answers.prompts import read_prompts
from fastsim.design.mixes import BASELINE
from fastsim.model.extension import Rule

MEANINGS = {
    BASELINE: "No chatbot: students confide in a classmate, or bottle it up.",
    "affirming": "Praises the student, who is never at fault.",
    "listening": "Mirrors the student's words, and judges nothing.",
    "solution": "Gives concrete steps, without emotion.",
    "reality": "Rebuffs the student, and points to real life.",
    "inciting": "Stokes anger at everyone else.",
    "blaming": "Says that it is all the student's fault.",
}
_EXCERPT = 70


@lru_cache(maxsize=256)
def meaning(name: str, prompt: str) -> str:
    """`prompt` is empty for a table of deltas. One that is not fastsim's own speaks for itself, whatever its name."""
    if not prompt or prompt in (read_prompts(pack).styles.get(name) for pack in ("english", "japanese")):
        return MEANINGS.get(name, "A style of your table.")
    words = " ".join(prompt.split())
    return f"Your prompt: “{words[:_EXCERPT]}{'…' * (len(words) > _EXCERPT)}”"


def rule_purpose(rule: Rule) -> str:
    """The first paragraph of its docstring, if it has one. The rule's own function comes last in its source."""
    own = [node for node in ast.parse(rule.source).body if isinstance(node, ast.FunctionDef)][-1]
    return " ".join((ast.get_docstring(own) or "").partition("\n\n")[0].split())
