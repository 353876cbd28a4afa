"""How the demo speaks. A heading says what it does to the lab, and each line below it what it then saw."""

from __future__ import annotations

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perdure.base.text import printable


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console, self._scenes = console, 0

    def scene(self, heading: str) -> None:
        self._scenes += 1
        self._console.print(f"\n{self._scenes}. {heading}", style="bold", soft_wrap=True)

    def saw(self, text: str, controller: str = "") -> None:
        mark = Text("   ✓" if self._console.encoding.startswith("utf") else "   +", "green")
        text = printable(f"{controller:<15} {text}" if controller else text)
        if self._console.is_terminal:
            line = Table.grid(padding=(0, 1))  # so that a long line wraps under its own start
            line.add_row(mark, Text(text))
            self._console.print(line)
        else:
            self._console.print(mark, text, soft_wrap=True)
