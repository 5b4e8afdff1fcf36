import pytest

from rules.files import tabular
from rules.files.tabular import TableError, read_rows

ROWS = [{"name": "a, b", "size": "1"}, {"name": "é", "size": "2"}]


def read(text, filename="t.csv"):
    return list(read_rows(text if isinstance(text, bytes) else text.encode(), filename, ["name", "size"]))


@pytest.mark.parametrize(
    "text",
    [
        'name,size\n"a, b",1\né,2',
        '\ufeffName , SIZE\r\n"a, b",1\r\n\r\n,\r\né,2\r\n',
        "name;size\na, b;1\né;2\n",
        "size\tname\n1\ta, b\n2\té\n",
        'Export, December\n\n,name,size,\n0,"a, b",1,\n1,é,2,\n',
        '{"Name": "a, b", "size": "1"}\n\n{"name": "é", "size": "2"}\n',
        '[{"name": "a, b", "size": "1"},\n {"name": "é", "size": "2"}]',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert [row for _, row in read(text)] == ROWS


def test_a_row_is_known_by_the_line_on_which_it_starts():
    assert [line for line, _ in read('Title\nname,size\n"two\nlines",1\n\nlast,2')] == [3, 6]


def test_a_lone_column_keeps_its_commas_quoted_or_not():
    assert [row["name"] for _, row in read_rows(b'name\na, b\n"c, d"', "t.csv", ["name"])] == ["a, b", "c, d"]


def test_a_value_may_be_longer_than_the_csv_module_allows_by_default():
    assert len(read(f"name,size\n{'x' * 200_000},1")[0][1]["name"]) == 200_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,size\né,1".encode("latin-1"), "line 2: this is not UTF-8"),
        ("name,weight\na,1", "no column 'size'. Found: 'name', 'weight'"),
        ("name,size,Size\na,1,2", "'size' appears twice"),
        ("name,size\na, b,1", "line 2: 3 values under 2 columns"),
        ("name,size\na", "line 2: the row ends before the column 'size'"),
        ('name,size\n"a,1\nb,2', "line 2: broken quoting"),
        ("name,size\na,1\nname,size", "line 3: the header is repeated"),
        ("```csv\nname,size\na,1\n```", "Markdown fence"),
        ('{"name": "a", "size": 1}\n{"name": ', "line 2: not valid JSON"),
        ('{"name": "a", "size": 1}\n[1]', "line 2: each row must be a JSON object"),
        pytest.param('{"name": ' + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(text, message):
    with pytest.raises(TableError, match=f"^t.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_a_table_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(tabular, limit, 1)
    with pytest.raises(TableError, match="the limit of"):
        read("name,size\na,1\nb,2")
