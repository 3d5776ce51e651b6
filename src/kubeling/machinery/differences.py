"""Shows a person what a refused update would have changed."""

import json
from typing import Any

_MOST_LINES = 2000  # comparing takes time in proportion to the square of their number


def with_diff(message: str, old: Any, new: Any) -> str:
    """Appends a unified diff of two values to a message, unless they are too large to compare."""
    from difflib import unified_diff

    before, after = (json.dumps(side, indent=1, sort_keys=True).splitlines() for side in (old, new))
    if len(before) + len(after) > _MOST_LINES:
        return message
    hunks = list(unified_diff(before, after, lineterm=""))[2:]
    return "\n".join([message, *hunks, ""])
