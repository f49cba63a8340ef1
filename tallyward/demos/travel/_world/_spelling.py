"""One spelling for names, so that "São Paulo", "sao paulo" and "Sao-Paulo" are the same."""

import re
import unicodedata

# Letters that Unicode does not split into a base and an accent, and typographic punctuation.
_PLAIN = str.maketrans(
    dict(zip("øØłŁđĐıðÐ’‘ʼ–—−‐", "oOlLdDidD'''----", strict=True))
    | {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "þ": "th", "Þ": "Th"}
)
_SHORT = {"saint": "st", "sankt": "st", "fort": "ft", "mount": "mt"}
WORD = re.compile(r"[^\W\d_]+")


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    parts = unicodedata.normalize("NFKD", text).translate(_PLAIN)
    return "".join(part for part in parts if unicodedata.category(part) not in ("Mn", "Cf"))


def key(name: str) -> str:
    words = WORD.findall(unaccented(name).lower().replace("&", " and "))
    return " ".join([_SHORT.get(word, word) for word in words])
