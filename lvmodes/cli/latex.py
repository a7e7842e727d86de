"""LaTeX tables that need no package."""

from collections.abc import Sequence

_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def escape(text: str) -> str:
    """LaTeX that prints `text` as it is, on one line."""
    return "".join(_ESCAPES.get(character, character) for character in " ".join(text.split()))


def latex_table(caption: str, blocks: Sequence[Sequence[Sequence[object]]], left: int) -> str:
    """Blocks of rows of plain text, with rules between. The first `left` columns are flush left."""
    columns = "l" * left + "r" * (len(blocks[0][0]) - left)
    lines = [r"\begin{table}", r"\centering\footnotesize", rf"\caption{{{escape(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    for rows in blocks:
        lines += [" & ".join(escape(str(cell)) for cell in row) + r" \\" for row in rows]
        lines.append(r"\hline")
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])
