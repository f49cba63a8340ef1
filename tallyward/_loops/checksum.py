"""When two texts are exactly the same."""

import re
from collections.abc import Iterator
from functools import lru_cache

from xxhash import xxh3_64

_SHORT, _EDGE = 2000, 300
"""Stamps are looked for in all of a short text. Patterns are slow, so in a long one only at its edges."""
_CHUNK = 64 * 1024
"""Characters. Pieces that stay in the processor's cache are encoded faster than the whole."""

# Two patterns, each with a narrow first character, scan several times faster than one with both.
_TIME = re.compile(
    r"""\d(?:
        \d{3}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?  # 2026-05-01T09:30
      | \d?:\d\d:\d\d(?:[.,]\d+)?                           # 09:30:15
      | \d{0,5}+(?:\.\d++[ ]?m?s|[ ]?ms)\b                  # 0.25s, 250 ms
    )""",
    re.VERBOSE,
)
_NAMED_NUMBER = re.compile(
    r"""(?: timestamp | version | Version | revision | etag | _at | _ms | "(?:ts|time|rev|elapsed) | [ ("]v )
        (?:\\?"?[:= ]{1,3}\\?"?v?|(?<=v)) \d[\d.]*""",
    re.VERBOSE,
)


@lru_cache(maxsize=8)  # The kernel and the detector each ask it of the same short text.
def without_stamps(text: str) -> str:
    """`text` without its timestamps, elapsed times and version numbers."""
    return _NAMED_NUMBER.sub("", _TIME.sub("", text))


def checksum(text: str, *, ignore_stamps: bool = False) -> int:
    """Covers every character. zlib's checksums would use up the time of a whole move on 1 MiB."""
    return _total(text, _unstamped_pieces(text) if ignore_stamps else _pieces(text, 0, len(text)))


def condensed(text: str) -> str:
    """A short stand-in that is judged as `text` would be, so that a long text is read only once."""
    if len(text) <= _SHORT:
        return text
    return f"{text[:_EDGE]}\0{_total(text, _pieces(text, _EDGE, len(text) - _EDGE))}\0{text[-_EDGE:]}"


def ends(text: str) -> str:
    """All that the words of `text` are taken from."""
    return text if len(text) <= 2 * _EDGE else text[:_EDGE] + text[-_EDGE:]


def _total(text: str, pieces: Iterator[str]) -> int:
    # Beyond ASCII, Python makes UTF-16 several times faster than UTF-8.
    encoding = "utf-8" if text.isascii() else "utf-16-le"
    total = xxh3_64()
    for piece in pieces:
        total.update(piece.encode(encoding, "surrogatepass"))
    return total.intdigest()


def _unstamped_pieces(text: str) -> Iterator[str]:
    if len(text) <= _SHORT:
        yield without_stamps(text)
    else:
        yield without_stamps(text[:_EDGE])
        yield from _pieces(text, _EDGE, len(text) - _EDGE)
        yield without_stamps(text[-_EDGE:])


def _pieces(text: str, start: int, stop: int) -> Iterator[str]:
    return (text[at : min(at + _CHUNK, stop)] for at in range(start, stop, _CHUNK))
