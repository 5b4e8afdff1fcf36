"""What a trained router sees of a prompt: its terms, and measures of its structure.

Stored routers depend on every detail here. Any change to what `read_features` returns needs a new `FORMAT` in
`scoring.py`, with the old reading kept for the routers that were trained on it.
"""

import re
import string
from math import log1p
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

# An instruction stands before or after the material that it is about, so both ends are read.
HEAD, TAIL = 1000, 500

_ALPHANUMERIC = string.ascii_letters + string.digits
_WORD_BYTES = bytes(ord(char.lower() if char in _ALPHANUMERIC else " ") for char in map(chr, range(256)))
# Scripts written without spaces give one term for each character, so that pairs of terms stand in for words.
_UNSPACED = "\u0e01-\u0e30\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+|[{_UNSPACED}]")
_FOREIGN_LETTER = re.compile(r"[^\x00-\x7f\W]")
_NUMBER = re.compile(rb"[0-9][0-9,]*(?:\.[0-9]+)?")
_OPTION = re.compile(rb"\n\(?[A-Ha-h][.)] ([^\n]*)")
_UPPER, _DIGITS, _SIGNS = string.ascii_uppercase.encode(), string.digits.encode(), b"=^<>+*\\_|{}[]"
_MARKS = (b",", b"%", b"/", b"$", b"(", b"?", b"\n", b'"')
_KINDS_OF_WORD = [
    frozenset(words.encode().split())
    for words in (
        "one two three four five six seven eight nine ten twelve twenty dozen hundred thousand 二 两 三 四 五 十 百 千",
        "half third thirds quarter quarters fourth fifth percent percentage ratio average rate 半 率 均",
        "than twice double triple times more less fewer older younger same difference 比 倍 更 差",
        "first second then after before next finally until now later ago remaining rest left last 先 再 后 剩",
        "not no never except least false cannot without neither none 不 没 无 非",
        "if when assume assuming suppose given unless but however while 若 如 假 但",
        "minute minutes hour hours day days week weeks month months year years 秒 天 周 月 年",
    )
]


class Features(NamedTuple):
    terms: set[int]
    measures: list[float]


def read_features(prompt: str) -> Features:
    """Terms are checksums of words and of neighbouring pairs, so that a router holds no text."""
    excerpt, unread = _excerpt(prompt)
    # Only the excerpt is normalised: on a run of combining marks, that takes quadratic time.
    text = normalize("NFC", excerpt)
    plain = text.encode("ascii", "ignore")
    if len(plain) < len(text) and _FOREIGN_LETTER.search(text):
        words = list(map(str.encode, _WORD.findall(text.lower())))
    else:
        words = text.encode("ascii", "replace").translate(_WORD_BYTES).split()
    singles = list(map(crc32, words))
    terms = {*singles, *map(crc32, words[1:], singles)}

    distinct, numbers = set(words), _NUMBER.findall(plain)
    options = _OPTION.findall(plain)
    counts = [
        len(text) + unread,
        len(words),
        len(text) - sum(map(len, options)),
        len(numbers),
        len(set(numbers)),
        max(map(len, numbers), default=0),
        b"".join(numbers).count(b"."),
        _count(plain, _SIGNS),
        max(0, plain.count(b". ") - len(options)) + text.count("。"),
        *map(plain.count, _MARKS),
        *map(len, map(distinct.intersection, _KINDS_OF_WORD)),
    ]
    measures = [
        *map(log1p, counts),
        min(20.0, len(b"".join(words)) / (len(words) or 1)),
        _repetition(len(distinct), len(words)),
        _count(plain, _DIGITS) / (len(text) or 1),
        _count(plain, _UPPER) / (len(text) or 1),
        *_measure_options(options),
    ]
    return Features(terms, measures)


def _excerpt(prompt: str) -> tuple[str, int]:
    """The part that is read, and how much longer the whole is. Line endings and outer spaces do not count."""
    if len(prompt) > 8 * (HEAD + TAIL):
        head, tail = (_tidy(part) for part in (prompt[: 4 * HEAD], prompt[-4 * TAIL :]))
        excerpt = f"{head.lstrip()[:HEAD]}\n{tail.rstrip()[-TAIL:]}"
        return excerpt, len(prompt) - len(excerpt)
    text = _tidy(prompt).strip()
    excerpt = text if len(text) <= HEAD + TAIL else f"{text[:HEAD]}\n{text[-TAIL:]}"
    return excerpt, len(text) - len(excerpt)


def _tidy(text: str) -> str:
    return text.replace("\r", "").replace("\xa0", " ")


def _count(text: bytes, among: bytes) -> int:
    return len(text) - len(text.translate(None, among))


def _repetition(distinct: int, total: int) -> float:
    return 1 - distinct / total if total else 0.0


def _measure_options(options: list[bytes]) -> tuple[float, float, float, float]:
    """Lettered choices: how long, how uneven, how numeric, and how much alike. Near twins are hard to tell apart."""
    if not options:
        return 0.0, 0.0, 0.0, 0.0
    lengths = list(map(len, options))
    words = b" ".join(options).translate(_WORD_BYTES).split()
    return (
        log1p(sum(lengths) / len(options)),
        (max(lengths) - min(lengths)) / (max(lengths) or 1),
        sum(map(bool, map(_NUMBER.search, options))) / len(options),
        _repetition(len(set(words)), len(words)),
    )
