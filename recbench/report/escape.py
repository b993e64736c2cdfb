"""Keep users' text as text in each output language."""

import html
import re
import unicodedata

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from recbench.common.text import plain

_MARKDOWN = {ord(char): f"\\{char}" for char in "\\`*_[]|#$~"}

_LATEX = {
    "[": "{[}",  # at the start of a row, [ and * would be read as arguments of \\
    "]": "{]}",
    "*": "{*}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedblright{}",
    "‑": "-{}",
    "\u2003": r"\quad{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "△": r"$\bigtriangleup$",
    "▽": r"$\bigtriangledown$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"$\mathsection$",
    "◇": r"$\diamondsuit$",
    "∗": r"$\ast$",
    "·": r"$\cdot$",
    "⁻": r"\textsuperscript{$-$}",
    **{raised: rf"\textsuperscript{{{digit}}}" for digit, raised in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
}
_OPENING_QUOTE = re.compile(r"""(?<![^\s(\[{=“‘])["'](?=\S)""")
_LIGATURE = re.compile(r"([-',])(?=\1)")

# The characters whose commands in pylatexenc's table do not work in a plain document.
_NEED_T1 = "«»ÐÞðþĄąĐđĘęĮįŊŋŲų˛‚„‹›"
_NEED_MATH = "ɛΐϒ♭♮♯"
_NEED_AMSSYMB = (
    "϶ϰ‵ℂℌℍℑℕℙℚℜℝℤℨℭℶℷℸ↚↛↞↠↢↣↫↬↭↮↰↱↶↷↺↻↾↿⇂⇃⇄⇆⇇⇈⇉⇊⇋⇍⇎⇏⇚⇛⇝∁∄∅∎∔∖∡∢∤∦∴∵∽≊≎≏≑≒≓≖≗≜≦≧≨≩≬≮≯"
    "≰≱≲≳≴≵≶≷≾≿⊀⊁⊈⊉⊊⊋⊏⊐⊚⊛⊝⊞⊟⊠⊡⊩⊪⊬⊭⊮⊯⊲⊳⊴⊵⊸⊺⊻⋇⋉⋊⋋⋌⋍⋎⋏⋐⋑⋒⋓⋔⋖⋗⋚⋛⋞⋟⋦⋧⋩⋪⋫⋬⋭⌅⌜⌝⌞⌟■□▪▴▵▸▾▿◂◊"
    "⟿⧫⩽⩾⪅⪆⪇⪈⪉⪊⪋⪌⪕⪖⪵⪶⪷⪸⪹⪺⫅⫆⫋⫌"
)
_NEED_OTHER_PACKAGES = "ŉƕƞəɸʔʞ˚ℋℐℒℛℬℰℱℳ⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞↜↝⇅⇵∟∬∭∯∰∱∻∾≆≋≌≙≛≸≹⊧⊨⊫⊶⊷⊹⊾⋘⋙⋨⋰⌆⌕♩⟹⨏⨖"
# Cyrillic onwards, less the blocks of Latin letters and symbols that LaTeX has commands for.
_OTHER_SCRIPT = "[\u0400-\u1dff\u2e80-\U0010ffff]"

# The default fonts lack letters with two marks, as Vietnamese has, so those are built up.
_MARKS_ABOVE = {
    **{"\u0300": r"\`{}", "\u0301": r"\'{}", "\u0302": r"\^{}", "\u0303": r"\~{}"},
    **{"\u0304": r"\={}", "\u0306": r"\u{}", "\u0307": r"\.{}", "\u0308": r"\"{}"},
    **{"\u030c": r"\v{}", "\u0309": r"\raisebox{1.15ex}{\scalebox{1}[0.45]{\scriptsize?}}"},
}
_MARKS_ELSEWHERE = {"\u031b": r"\recbenchhorn", "\u0323": r"\d", "\u0326": r"\textcommabelow"}

_SCRIPT_FONT = "Noto Sans CJK JP"
_DEFINITIONS = {
    r"\recbenchamssymb": [r"% Needs \usepackage{amssymb}.", r"\providecommand{\recbenchamssymb}{}"],
    r"\recbenchscript": [
        "% Has non-Latin text: compile with xelatex and fontspec, or define this macro yourself.",
        r"\providecommand{\recbenchscript}[1]{{\ifdefined\fontspec"
        rf"\IfFontExistsTF{{{_SCRIPT_FONT}}}{{\fontspec{{{_SCRIPT_FONT}}}}}{{}}\fi#1}}}}",
    ],
    r"\recbenchletter": [
        "% A letter as it is for xelatex and lualatex, and as pdflatex can set it.",
        r"\protected\def\recbenchletter#1#2{\ifdefined\Umathcode#1\else{#2}\fi}",
    ],
    r"\recbenchabove": [
        r"\protected\def\recbenchabove#1#2{\leavevmode\vbox{\offinterlineskip"
        r"\halign{\hfil##\hfil\cr\hidewidth#1\hidewidth\cr\noalign{\kern-1.1ex}#2\cr}}}"
    ],
    r"\recbenchhorn": [
        r"\protected\def\recbenchhorn#1{{\sbox0{#1}#1"
        r"\smash{\rlap{\kern-0.19em\raisebox{\dimexpr\ht0-1.25ex}{'}}}}}"
    ],
}


def markdown_text(text: str) -> str:
    return html.escape(plain(text), quote=False).translate(_MARKDOWN)


def latex_text(text: str) -> str:
    text = unicodedata.normalize("NFC", plain(text))
    text = _OPENING_QUOTE.sub(lambda quote: "“" if quote[0] == '"' else "‘", text)
    pieces = re.findall(f"{_OTHER_SCRIPT}+|.", text)
    return _LIGATURE.sub(r"\1{}", "".join(map(_latex_piece, pieces)))


def latex_preamble(body: str) -> list[str]:
    """Lines to go before `body` that name the packages it needs and define the macros it uses."""
    used = (lines for macro, lines in _DEFINITIONS.items() if macro in body)
    return [r"% Needs \usepackage{booktabs,graphicx}.", *(line for lines in used for line in lines)]


def _latex_piece(piece: str) -> str:
    """Of one character, or of a run of them in another script."""
    if piece in _LATEX:
        return _LATEX[piece]
    if re.match(_OTHER_SCRIPT, piece) or piece in _NEED_OTHER_PACKAGES:
        return rf"\recbenchscript{{{piece}}}"
    if (command := get_builtin_uni2latex_dict().get(ord(piece))) is None:
        return piece if piece.isascii() else _built_up(piece)
    if piece in _NEED_T1:
        return rf"\recbenchletter{{{piece}}}{{\fontencoding{{T1}}\selectfont{command}}}"
    if piece in _NEED_MATH or piece in _NEED_AMSSYMB:
        return r"\recbenchamssymb" * (piece in _NEED_AMSSYMB) + rf"\ensuremath{{{command}}}"
    return f"{{{command}}}"


def _built_up(letter: str) -> str:
    code, *marks = list(unicodedata.normalize("NFD", letter))
    if not code.isascii() or set(marks) - {*_MARKS_ABOVE, *_MARKS_ELSEWHERE}:
        return rf"\recbenchscript{{{letter}}}"
    if code == "i" and marks[-1] in _MARKS_ABOVE:
        code = r"\i"
    for mark in marks:
        if mark in _MARKS_ABOVE:
            code = rf"\recbenchabove{{{_MARKS_ABOVE[mark]}}}{{{code}}}"
        else:
            code = f"{_MARKS_ELSEWHERE[mark]}{{{code}}}"
    return rf"\recbenchletter{{{letter}}}{{{code}}}"
