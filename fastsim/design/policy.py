"""`fastsim.policy`: a user's function as a chatbot that chooses its style for each message."""

from collections.abc import Callable, Mapping
from typing import Any

from fastsim.design.rule import made_rule
from fastsim.model.extension import Rule


def policy(
    *, parameters: Mapping[str, float] | None = None, state: Mapping[str, float] | None = None
) -> Callable[[Callable[[Any, str, Any], str | None]], Rule]:
    """Make a function of `student`, `message_type` and `p` a policy. List it in `rules`, and its name is a condition.

    It runs whenever a student turns to the AI, and returns the name of the style that answers, or None for no chatbot
    this time. See [policies](rules.md#policies).

    Args:
        parameters: Numbers that it reads from `p`, with their defaults. A design names them `POLICY.NAME`.
        state: Numbers that it keeps for each student, with their values on day 0.

    >>> import fastsim
    >>> @fastsim.policy(parameters={"above": 0.3})
    ... def practical(student, message_type, p):
    ...     return "solution" if student.ai_dependence > p.above else "affirming"
    >>> practical.styles
    ('solution', 'affirming')
    """
    return lambda function: made_rule(function, None, "policy", parameters, state)
