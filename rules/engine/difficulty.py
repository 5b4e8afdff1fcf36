"""`tier: auto`: judge how hard a request is, with no training.

`read_prompt` reduces a prompt to a few counts, which a decision may keep since they hold no text. `judge` adds
up points for those and for the rest of the request. Structure carries the score. Words that only claim a
difficulty ("simple", "complex", "think hard") count for nothing, and words that name a kind of work count for
too little to reach `craft` or to cancel structure.
"""

import math
import re
import string
from collections.abc import Mapping

import msgspec

from rules.engine.reasons import Reason, joined

DEFAULT_FROM = 1.0
CRAFT_FROM = 3.0

# An instruction stands before or after the material that it is about, so both ends are read.
_HEAD, _TAIL = 1200, 800
_ORDINARY_TOKENS = 20

_WORD_BYTES = bytes(ord(c.lower()) if c in string.ascii_letters + string.digits else 32 for c in map(chr, range(256)))
_NUMBER = re.compile(r"[0-9][0-9,.]*")
_HAN = re.compile("[\u4e00-\u9fff]+")
_HAN_NUMBER = re.compile("[二两三四五六七八九十百千万]+[个只本元块米天年岁人次倍件张]")
_LIST_ITEM = re.compile(r"[-*•] |[0-9]{1,2}(?:[.)] |[、）])|[一二三四五六七八九]、")
_CHOICE = re.compile(r"[(（]?[A-H](?:[.)] |[、）．])")
_CODE_LINE = re.compile(
    r"(?:def|fn|func|function) \w+ ?\(|class \w+[:(]|import [\w.]+$|from [\w.]+ import |#include|"
    r"(?:const|let|var) \w+ ?=|(?:if|elif|for|while) .*[\])=<>].*:$|return\b[^.]*$|[\w.\[\]]+ [-+*]?= \S+$|"
    r"SELECT |FROM |WHERE |Traceback \(|File \"|at [\w.$]+\("
)
_MATHS = re.compile(r"[=^<>≤≥≠∑∏∫√∂∞∈∀∃⊂⊃≡±×÷²³]|\\(?:frac|sum|int|sqrt|lim|prod|infty|math|cdot)")
# "</b>", "->" and "=====" are markup, though they are made of the same signs.
_MARKUP = re.compile(r"</?[A-Za-z][^<>\n]{0,80}>|[-=]>|[=<>^]{3,}|[?&]\w{1,30}=")


class _Vocabulary:
    def __init__(self, english: str, chinese: str) -> None:
        self._english = frozenset(english.encode().split())
        self._chinese = chinese.split()

    def distinct(self, words: set[bytes], han: str) -> int:
        """Each term counts once, so repeating it gains nothing."""
        return len(self._english & words) + (sum(term in han for term in self._chinese) if han else 0)


_QUANTITIES = _Vocabulary("two three four five six seven eight nine ten twelve dozen hundred thousand million", "")
_RELATIONS = _Vocabulary(
    "than twice half double triple times third quarter percent ratio average remaining rest probability",
    "倍 一半 分之 比例 平均 剩 其余 概率 相比",
)
_STEPS = _Vocabulary("first then after before next finally afterwards until", "首先 然后 之后 之前 接着 其次 最后 直到")
_CONSTRAINTS = _Vocabulary(
    "must without unless except exactly ensure cannot never only least within assume assuming suppose",
    "必须 不能 不得 不要 除非 确保 至少 至多 不超过 恰好 假设 保证 要求",
)
_DEMANDING = _Vocabulary(
    "prove proof derive design architect implement debug refactor optimize optimise diagnose analyze analyse "
    "compare evaluate solve algorithm theorem tradeoffs deadlock concurrency distributed",
    "证明 推导 设计 架构 实现 调试 重构 优化 诊断 分析 比较 评估 求解 算法 定理 权衡 死锁 并发 分布式",
)
_MAKING = _Vocabulary("write create build fix", "写 开发 修复")
_SOFTWARE = _Vocabulary(
    "python rust java javascript typescript golang sql bash regex function program code", "函数 程序 代码 正则"
)
_ROUTINE = _Vocabulary(
    "translate summarize summarise classify extract rephrase proofread reformat",
    "翻译 总结 摘要 分类 提取 改写 润色",
)


class Judgement(msgspec.Struct, frozen=True):
    tier: str
    score: float
    reasons: tuple[Reason, ...]


def read_prompt(prompt: str) -> dict[str, float]:
    """Count the prompt's signals. Zeros are left out, so a blank prompt gives `{}`."""
    text = prompt if len(prompt) <= _HEAD + _TAIL else f"{prompt[:_HEAD]}\n{prompt[-_TAIL:]}"
    words = set(text.encode("ascii", "replace").translate(_WORD_BYTES).split())
    han = "" if text.isascii() else " ".join(_HAN.findall(text))
    lines = [line[:120] for line in map(str.strip, text.splitlines()) if line]
    if not lines:
        return {}
    items = sum(1 for line in lines if _LIST_ITEM.match(line))
    code = sum(1 for line in lines if _is_code(line))
    programming = bool(_MAKING.distinct(words, han) and _SOFTWARE.distinct(words, han))
    # A Chinese character says about as much as three Latin ones.
    tokens = len(prompt) / 4 * (1 + 2 * len(han) / len(text))
    signals: dict[str, float] = {
        "length": math.ceil(tokens),
        "code": code,
        # Code is full of numbers and operators, and has been counted already.
        "maths": 0 if code > 2 else _count_maths(text),
        "numbers": 0 if code > 2 else _count_numbers(text, words, han) - items,
        "relations": _RELATIONS.distinct(words, han) + ("%" in text),
        "steps": _STEPS.distinct(words, han) + items + max(0, text.count("?") + text.count("？") - 1),
        "constraints": _CONSTRAINTS.distinct(words, han),
        "alike": _share_repeated([line[2:] for line in lines if _CHOICE.match(line)]),
        "demanding": _DEMANDING.distinct(words, han) + programming,
        "routine": _ROUTINE.distinct(words, han),
    }
    if not (code or signals["maths"]) and _is_keyword_list(signals, words, han):
        signals = {"length": signals["length"], "demanding": signals["demanding"]}
    return {name: count for name, count in signals.items() if count > 0}


def _is_keyword_list(signals: Mapping[str, float], words: set[bytes], han: str) -> bool:
    """Steps and constraints are about something, so a real request is mostly made of other words."""
    keywords = signals["relations"] + signals["constraints"] + signals["demanding"]
    if keywords < 5:
        return False
    keywords += _STEPS.distinct(words, han) + _QUANTITIES.distinct(words, han)
    return keywords > 0.7 * (len(words) + len(set(han)) / 2)


def _is_code(line: str) -> bool:
    return line.startswith("```") or line.endswith(("{", "}", ");", "];")) or _CODE_LINE.match(line) is not None


def _share_repeated(choices: list[str]) -> float:
    """Choices made of the same words differ only in detail, which is where a small model slips."""
    words = " ".join(choices).encode("ascii", "replace").translate(_WORD_BYTES).split()
    return round(1 - len(set(words)) / len(words), 2) if words and len(choices) > 1 else 0.0


def _count_maths(text: str) -> int:
    return len(_MATHS.findall(_MARKUP.sub("", text))) if _MATHS.search(text) else 0


def _count_numbers(text: str, words: set[bytes], han: str) -> int:
    return len(_NUMBER.findall(text)) + _QUANTITIES.distinct(words, han) + len(_HAN_NUMBER.findall(han))


def judge(
    signals: Mapping[str, float], *, task_tier: str | None, input_tokens: int, tools: bool, escalation_rate: float
) -> Judgement:
    """Give the tier, its score in points, and the reasons that weighed most, heaviest first."""
    evidence = _prompt_evidence(signals)
    if input_tokens > 4000:
        evidence.append(
            (min(1.0, 0.25 * math.log2(input_tokens / 4000)), Reason("input_size", {"tokens": input_tokens}))
        )
    if tools:
        evidence.append((DEFAULT_FROM, Reason("tools_in_use")))
    if escalation_rate > 0:
        evidence.append((4 * escalation_rate, Reason("often_escalated", {"share": escalation_rate})))
    score = sum(points for points, _ in evidence)
    weighty = [each for each in evidence if each[0] >= 0.2]
    reasons = [reason for _, reason in sorted(weighty, key=lambda each: (each[0], str(each[1])), reverse=True)[:4]]

    if task_tier is not None:
        # The operator has said what this task usually needs. The rest may raise that, on twice the evidence.
        score = {"lite": 0.0, "craft": CRAFT_FROM}.get(task_tier, DEFAULT_FROM) + score / 2
        reasons.insert(0, Reason("task_tier", {"tier": task_tier}))
    elif not signals:
        # An unseen prompt is not an easy one.
        score += DEFAULT_FROM
        reasons.append(Reason("no_prompt"))
    tier = "craft" if score >= CRAFT_FROM else "default" if score >= DEFAULT_FROM else "lite"
    if task_tier is None and tier == "lite":
        reasons = [Reason("only", {"signs": joined("comma", reasons)}) if reasons else Reason("plain_prompt")]
    return Judgement(tier, round(score, 4), tuple(reasons))


def _prompt_evidence(signals: Mapping[str, float]) -> list[tuple[float, Reason]]:
    def points(name: str, each: float, most: float, free: int = 0) -> float:
        return min(most, each * max(0, signals.get(name, 0) - free))

    tokens = signals.get("length", 0)
    length = min(1.4, 0.3 * math.log2(max(1, tokens / _ORDINARY_TOKENS)))
    code = min(1.6, 0.8 + 0.1 * signals["code"]) if signals.get("code", 0) > 1 else points("code", 0.3, 0.3)
    maths = points("maths", 0.25, 1.2)
    numbers = points("numbers", 0.1, 0.6, free=1)
    # "Than" and "half" are everyday words: they mean arithmetic only beside numbers.
    relations = points("relations", 0.15, 0.6) if numbers else 0.0
    steps = points("steps", 0.15, 0.75, free=1)
    constraints = points("constraints", 0.2, 0.8, free=1)
    demanding = min(1.4, 0.8 + 0.2 * signals["demanding"]) if signals.get("demanding") else 0.0
    if not (code or maths):
        if signals.get("routine") and not demanding:
            # The bulk is material to be passed through, not a problem to be solved.
            length, numbers, relations, steps, constraints = (
                value / 3 for value in (length, numbers, relations, steps, constraints)
            )
        elif tokens < 2 * _ORDINARY_TOKENS:
            # Too short to hold all that its words announce.
            demanding, steps, constraints = min(demanding, DEFAULT_FROM), steps / 2, constraints / 2
    return [
        (length, Reason("prompt_size", {"tokens": tokens})),
        (code, Reason("code")),
        (maths, Reason("maths")),
        (numbers + relations, Reason("quantities")),
        (steps, Reason("steps")),
        (constraints, Reason("constraints")),
        (points("alike", 1.2, 0.8), Reason("alike_choices")),
        (demanding, Reason("demanding")),
    ]
