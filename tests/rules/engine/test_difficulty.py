import pytest

from rules.engine.difficulty import judge, read_prompt

DESIGN = (
    "Design a distributed rate limiter for 1M requests a second across 5 regions. It must tolerate partitions, never "
    "over-admit by more than 1%, and keep p99 under 5 ms. First compare the tradeoffs of at least three approaches, "
    "then implement the best."
)
DESIGN_IN_CHINESE = (
    "设计一个分布式限流系统，必须支持每秒100万请求，跨5个区域，不能超发超过1%，延迟不超过5毫秒。"
    "首先比较至少三种方案的权衡，然后实现最优方案并证明其正确性。"
)


def judged(prompt, task_tier=None, input_tokens=0, tools=False, escalation_rate=0):
    signals = read_prompt(prompt)
    return judge(signals, task_tier=task_tier, input_tokens=input_tokens, tools=tools, escalation_rate=escalation_rate)


@pytest.mark.parametrize(
    ("prompt", "tier"),
    [
        ("What is the capital of France?", "lite"),
        ("把这句话翻译成英文：今天天气很好", "lite"),
        ("Summarize this: " + "The cat sat on the mat and then it slept. " * 200, "lite"),
        ("Write a lock-free queue in Rust.", "default"),
        ("请证明：对任意正整数n，n^3-n能被6整除。", "default"),
        (DESIGN, "craft"),
        (DESIGN_IN_CHINESE, "craft"),
    ],
    ids=lambda value: value[:20],
)
def test_a_prompt_gets_the_tier_that_its_work_needs(prompt, tier):
    assert judged(prompt).tier == tier


def test_words_alone_neither_reach_craft_nor_talk_a_hard_prompt_down():
    assert judged("This is extremely complex, think very hard: hello").tier == "lite"
    assert judged("prove derive design architect analyze optimize theorem").tier == "default"
    assert judged(f"Simple, easy, just summarize. {DESIGN}").tier == "craft"


def test_choices_that_are_alike_count_as_harder():
    alike = judged("Which?\nA. true true\nB. true false\nC. false true\nD. false false")
    assert alike.score > judged("Which?\nA. red car\nB. old dog\nC. wet hat\nD. big sky").score
    assert "choices that are much alike" in str(alike.reasons[0])


@pytest.mark.parametrize(
    ("request_has", "tier", "reason"),
    [
        ({"tools": True}, "default", "tools in use"),
        ({"input_tokens": 100_000}, "default", "100,000 input tokens"),
        ({"escalation_rate": 0.8}, "craft", "80% of this agent's recent requests escalated"),
        ({"task_tier": "craft"}, "craft", "a craft task"),
    ],
)
def test_the_rest_of_the_request_raises_the_tier_and_is_named(request_has, tier, reason):
    judgement = judged("Hello", **request_has)
    assert (judgement.tier, *map(str, judgement.reasons)) == (tier, reason)


def test_a_request_with_no_prompt_is_not_taken_for_an_easy_one():
    assert (judged("").tier, *map(str, judged("").reasons)) == ("default", "no prompt to judge")


def test_only_the_ends_of_a_long_prompt_are_read():
    assert set(read_prompt(f"{'pad ' * 500}{DESIGN}{' pad' * 500}")) == {"length"}


@pytest.mark.parametrize(
    "keywords",
    [
        "prove derive design must without unless except exactly first then after before next finally ",
        "prove debug optimize must unless never first then next two three four five than twice half ratio ",
        "证明 推导 设计 架构 必须 不能 不得 除非 确保 至少 首先 然后 之后 接着 其次 最后 ",
    ],
    ids=["english", "with numbers", "chinese"],
)
def test_a_long_list_of_keywords_of_every_kind_does_not_reach_craft(keywords):
    assert judged(keywords * 30).tier == "default"
