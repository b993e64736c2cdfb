"""Joins words, clauses and sentences, and leaves out the empty ones."""

from collections.abc import Iterable

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def sentence(*clauses: str) -> str:
    text = "; ".join(filter(None, clauses))
    return text and f"{text[0].upper()}{text[1:]}."


def listed(words: Iterable[str], last_joint: str = "and") -> str:
    """Such as "a, b and c", with each word once."""
    *first, last = list(dict.fromkeys(words)) or [""]
    return f"{', '.join(first)} {last_joint} {last}" if first else last


def spaced(key: str) -> str:
    """A parameter's or a key's name as words."""
    return key.replace("_", " ")


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number_text(value: float, digits: int = 3) -> str:
    """With a power of ten, such as 3·10⁻⁵, only for extreme sizes."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        rounded = value if float(value).is_integer() else float(f"{value:.{digits}g}")
        return f"{rounded:.{max(digits, 6)}g}".replace("-", "−")
    mantissa, _, exponent = f"{value:.{digits - 1}e}".replace("-", "−", value < 0).partition("e")
    if not exponent:
        return mantissa.replace("inf", "∞")
    power = "10" + str(int(exponent)).translate(_RAISED)
    return f"{mantissa.rstrip('0').rstrip('.')}·{power}".removeprefix("1·")
