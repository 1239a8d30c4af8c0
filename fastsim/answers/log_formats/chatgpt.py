"""The conversations.json of ChatGPT's export. A conversation is a tree, since messages can be edited and retried."""

from typing import Any

from fastsim.answers.log_formats.entries import BLOCKED, BRANCHES, CHATBOT, ERROR, Skipped, get, said
from fastsim.answers.log_formats.messages import is_blocking

_MOST_BRANCHES = 200
_NOT_SAID = dict.fromkeys(("thoughts", "reasoning_recap"), "reasoning")
_NOT_SAID |= dict.fromkeys(("user_editable_context", "model_editable_context"), "system")


def conversation_entry(conversation: dict[str, Any]) -> Any:
    nodes = {name: node for name, node in conversation["mapping"].items() if isinstance(node, dict)}
    parents = {str(node.get("parent")) for node in nodes.values()}
    leaves, current = [name for name in nodes if name not in parents], str(conversation.get("current_node"))
    if not 0 < len(leaves) <= _MOST_BRANCHES:
        return Skipped(f"conversation with no end, or with over {_MOST_BRANCHES} branches", hides_words=bool(nodes))
    current = current if current in nodes else leaves[-1]
    messages = {name: _message(node["message"]) for name, node in nodes.items() if node.get("message")}

    def branch(name: str) -> list[Any]:
        names: dict[str, None] = {}
        while name in nodes and name not in names:
            names[name], name = None, str(nodes[name].get("parent"))
        return [messages[each] for each in reversed(names) if each in messages]

    entry = {"title": conversation.get("title"), "messages": branch(current)}
    others = [branch(leaf) for leaf in leaves if leaf != current]
    return entry | ({BRANCHES: others} if others else {})


def _message(message: Any) -> dict[str, Any]:
    role, content = get(message, "author", "role", kind=str), get(message, "content", kind=dict)
    kind, recipient = get(content, "content_type", kind=str), get(message, "recipient", kind=str) or "all"
    if kind in _NOT_SAID:
        return said(_NOT_SAID[kind], None)
    if role == CHATBOT and recipient != "all" and not recipient.startswith("canmore"):  # the user reads the canvas
        return said("function_call", None)
    if kind == "system_error":
        return said(role, None, ERROR)
    parts = get(content, "parts", kind=list) or [content.get("text", {"type": kind})]
    is_transcribed = any(get(part, "content_type") == "audio_transcription" for part in parts)
    read = [
        get(part, "text", kind=str) or {"type": part.get("content_type")} if isinstance(part, dict) else part
        for part in parts
    ]
    read = [part for part in read if not (is_transcribed and "audio" in str(get(part, "type")))]
    return said(role, read, BLOCKED if is_blocking(get(message, "metadata", "finish_details", "type")) else None)
