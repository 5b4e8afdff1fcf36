import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routingplane.core.errors import Invalid, TooLarge
from rules.engine.resolve import resolve
from rules.files.policy_file import errors_located, read_policy, write_policy
from tests.rules.policies import SAMPLES, document, item, rule

SAMPLE = (SAMPLES / "policy.yaml").read_bytes()
HEAD = "format: 1\nproviders: [{id: p}]\n"


def read(text, filename="policy.yaml"):
    data = text if isinstance(text, bytes) else text.encode()
    parsed = read_policy(data, filename)
    with errors_located(data, filename):
        return resolve(parsed)


def refusal(text, filename="policy.yaml"):
    with pytest.raises(Invalid) as caught:
        read(text, filename)
    return caught.value.message


def test_a_file_saved_on_windows_reads_like_a_clean_one():
    assert read(b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n")) == read(SAMPLE)


def test_a_scalar_means_what_its_field_needs():
    policy = read(
        HEAD + "items: [{id: 007, provider: p, model: 4.10, enabled: no, context_window: 200_000, order: 010}]\n"
        "rules: [{id: 1, condition: {users: [no, 12:30, 1e3], activeFrom: 2027-01-31}, target: {cheapest: yes}}]"
    )
    found, only = policy.items[1], policy.rules[0]
    assert (found.id, found.model, found.enabled, found.context_window, found.order) == (
        "007",
        "4.10",
        False,
        200000,
        10,
    )
    assert only.condition.users == ["no", "12:30", "1e3"]
    assert only.condition.active_from == "2027-01-31T00:00:00Z"
    assert only.target.cheapest is True


@pytest.mark.parametrize("filename", ["policy.yaml", "policy.json"])
def test_prices_keep_every_digit(filename):
    text = """{"format": 1, "providers": [{"id": "p"}],
               "items": [{"id": "a", "provider": "p", "price": {"input": 0.12345678901234567890123,
                                                                "output": 1e-7}}]}"""
    price = read(text, filename).items[1].price
    assert (price.input, price.output) == ("0.12345678901234567890123", "0.0000001")


def test_anchors_and_merges_work_and_a_key_beside_a_merge_wins():
    policy = read(
        HEAD + "x-usual: &usual {provider: p, tier: lite, tags: [eu]}\n"
        "items: [{<<: *usual, id: a}, {id: b, tier: craft, <<: [*usual]}]"
    )
    assert [(each.tier, each.tags) for each in policy.items[1:]] == [("lite", ["eu"]), ("craft", ["eu"])]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "filename", "expected"),
    [
        (BOMB, "p.yaml", "p.yaml, line 8: Aliases expand to more than the limit of 16 MiB."),
        ("a: &a [*a]", "p.yaml", "line 1: The alias *a has no complete anchor"),
        ("a: " + "[" * 100, "p.yaml", "line 1: Values are nested deeper than the limit of 64."),
        ("a: " + "[" * 200_000, "p.yaml", "nest"),
        ("[" * 200_000, "p.json", "nested deeper than the limit of 64."),
        (HEAD + "format: 1", "p.yaml", 'line 3: The key "format" appears twice.'),
        ('{"format": 1,\n"format": 1}', "p.json", 'line 2: The key "format" appears twice.'),
        ('{"format": 1,\n}', "p.json", "line 2: This is not valid JSON"),
        ('{"format": 1, "tasks": {"\\ud800": "lite"}}', "p.json", "half of a surrogate pair"),
        (HEAD + "items:\n\t- id: a", "p.yaml", "line 4: This is not valid YAML (a tab: indent with spaces)."),
        ("```yaml\n" + HEAD + "```", "p.yaml", "line 1: This is not valid YAML (a Markdown fence"),
        ("format:\xa01\nitems: []", "p.yaml", "a colon is followed by a no-break space"),
        (HEAD + "# \0", "p.yaml", "line 3: This is not valid YAML (control characters"),
        (HEAD + "---\n" + HEAD, "p.yaml", "more than one YAML document"),
        (HEAD + "? [a]\n: b", "p.yaml", "line 3: A key must be text."),
        (HEAD.encode() + b"# caf\xe9", "p.yaml", "line 3: This is not UTF-8 text."),
        ("# nothing\n", "p.yaml", "p.yaml is empty."),
        ("- a", "p.yaml", "p.yaml is not a policy"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_refused_with_the_cause(text, filename, expected):
    assert expected in refusal(text, filename)


def test_a_file_over_the_limit_is_refused_unread():
    with pytest.raises(TooLarge, match="16 MiB"):
        read_policy(b"[" * (16 * 2**20 + 1), "policy.yaml")


@pytest.mark.parametrize(
    ("old", "new", "line", "place"),
    [
        (b"context_window", b"context_windows", 11, "items[0].context_windows"),
        (b"output: 15", b"output: 1,5", 15, "items[0].price.output"),
        (b"    provider: google\n", b"", 22, "items[2].provider"),
        (b"model: flash", b"model: flush", 34, "rules[0].target.weights[1].model"),
        (b"activeFrom: 2027-01-31", b"users:  # - ann", 37, "rules[1].condition.users"),
        (b"activeFrom: 2027-01-31", b"anyOf: [{not: {users: }}]", 37, "rules[1].condition.anyOf[0].not.users"),
        (b"id: launch", b"id: trial-images", 35, "rules[1].id"),
        (b"{craft: sonnet}", b"{large: opus}", 39, "tiers.craft"),
    ],
)
def test_an_error_names_the_line_and_the_field(old, new, line, place):
    message = refusal(SAMPLE.replace(old, new))
    assert message.startswith(f"policy.yaml, line {line}: ")
    assert message.endswith(f"(at {place}).")


def test_an_error_in_json_names_its_line_too():
    text = write_policy(read(SAMPLE), "json").replace('"craft": "sonnet"', '"craft": "opus"')
    line = text[: text.index('"opus"')].count("\n") + 1
    assert refusal(text, "p.json").startswith(f"p.json, line {line}: No item has")


TEXT = st.one_of(
    st.sampled_from(["null", "~", "no", "1.0", "<<", "*a", "a: b", " a ", "a\n", "\x85", "\u2028", "\ufeff", "#", "="]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=200),
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(TEXT, st.decimals(0, 1000, places=20), st.floats(0, 100), st.sampled_from(["yaml", "json"]))
def test_export_apply_export_gives_the_same_file(text, price, share, format):
    original = document(
        rule(text, {"weights": [{"model": "a", "weight": share}]}, percent=share, metadata={text: [text]}),
        items=[item("a", (str(price), 0), name=text)],
        agents={text: {}},
    )
    written = write_policy(original, format)
    again = read(written, f"policy.{format}")
    assert again == original
    assert write_policy(again, format) == written
