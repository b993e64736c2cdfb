"""Keep users' text as text in each output language."""

import html
import re
from functools import cache

from pylatexenc import latexencode

from recbench.text import plain

_MARKDOWN = {ord(char): f"\\{char}" for char in "\\`*_[]|#$~"}

_LATEX = {
    "[": "{[}",  # at the start of a row, [ and * would be read as arguments of \\
    "]": "{]}",
    "*": "{*}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "△": r"$\bigtriangleup$",
    "▽": r"$\bigtriangledown$",
    "†": r"$\dagger$",
}

# Cyrillic onwards, less the blocks of Latin letters and symbols that LaTeX has commands for.
_OTHER_SCRIPTS = re.compile("[\u0400-\u1dff\u2e80-\U0010ffff]+")
SCRIPT_MACRO = r"\recbenchscript"


def markdown_text(text: str) -> str:
    return html.escape(plain(text), quote=False).translate(_MARKDOWN)


def latex_text(text: str) -> str:
    return _latex_encoder().unicode_to_latex(plain(text))


@cache
def _latex_encoder() -> latexencode.UnicodeToLatexEncoder:
    rule = latexencode.UnicodeToLatexConversionRule
    patterns = [
        (_OTHER_SCRIPTS, lambda match: f"{SCRIPT_MACRO}{{{match[0]}}}"),
        (re.compile(r"([-',])(?=\1)"), r"\1{}"),  # no ligatures
    ]
    return latexencode.UnicodeToLatexEncoder(
        conversion_rules=[
            rule(latexencode.RULE_REGEX, patterns),
            rule(latexencode.RULE_DICT, {ord(char): code for char, code in _LATEX.items()}),
            "defaults",
        ],
        unknown_char_policy=lambda char: f"{SCRIPT_MACRO}{{{char}}}",
        unknown_char_warning=False,
    )
