"""Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading takes off again."""

import re

_FORMULA = re.compile(r"'*(?:[=@\t\r]|[-+](?!\d*\.?\d*$))")


def protect(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def may_need_protection(texts: list[str]) -> bool:
    """One search shows that nearly every list needs nothing."""
    return bool(re.search(r"\0['=@\t\r+-]", "\0" + "\0".join(texts)))


def restore(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
