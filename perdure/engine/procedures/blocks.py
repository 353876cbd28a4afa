"""Whether an action is called from a `finally` block. Unless an exception is on its way, only the source tells."""

from __future__ import annotations

import ast
import linecache
import sys
import traceback
from functools import cache
from itertools import takewhile
from types import CodeType


def in_finally(outermost: CodeType) -> bool:
    """Whether any caller, up to this one, is in such a block, or is leaving an `async with`."""
    callers = takewhile(lambda each: each[0].f_code is not outermost, traceback.walk_stack(sys._getframe(1)))
    return any(
        frame.f_code.co_name == "__aexit__" or any(line in lines for lines in _blocks(frame.f_code.co_filename))
        for frame, line in callers
        if not frame.f_globals.get("__name__", "").startswith(("perdure.", "asyncio.", "contextlib"))
    )


@cache
def _blocks(file: str) -> list[range]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # it has been edited since it was imported
        return []
    blocks = (node.finalbody for node in ast.walk(tree) if isinstance(node, ast.Try | ast.TryStar))
    return [range(block[0].lineno, (block[-1].end_lineno or 0) + 1) for block in blocks if block]
