"""Text tables as people save them: each gives the clean file's rows, or a message with its line, cause and fix."""

import csv
import gzip
import io
import json
import shutil
import tracemalloc
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import Epoch, picture, put
from hypothesis import given, settings
from hypothesis import strategies as st

from dltui.datasets.streams import Turn
from dltui.datasets.tables import csv_rows, json_rows, layout, text
from dltui.model.errors import UsageError

both_modes = pytest.mark.parametrize("mode", ["indexed", "streaming"])
COLUMNS = {"id": [1, 2, 3, 4], "name": ["a b", "Zoë", "c", "d e"], "price": [1200.5, -3.25, 8.0, 23000.0]}
HEADER, BODY = "id,name,price\n", "1,a b,1200.5\n2,Zoë,-3.25\n3,c,8\n4,d e,23000\n"
CLEAN = HEADER + BODY
ROWS = [dict(zip(COLUMNS, values, strict=True)) for values in zip(*COLUMNS.values(), strict=True)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def zstd(content):
    return pa.compress(content.encode(), "zstd", asbytes=True)


def columns_of(epoch):
    return {name: epoch[name] for name in epoch.batches[0] if not name.startswith("__")}


SAME = {
    "spaces.csv": CLEAN.replace(",", ", "),
    "spaces_and_quotes.csv": CLEAN.replace(",", ", ").replace("a b", '"a b"'),
    "padded.csv": CLEAN.replace(",", " , "),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "trailing_in_rows.csv": HEADER + BODY.replace("\n", ",\n"),
    "trailing_in_header.csv": "id,name,price,\n" + BODY,
    "thousands.csv": CLEAN.replace("1200.5", '"1,200.5"').replace("23000", '"23,000"'),
    "points.csv": "id;name;price\n1;a b;1.200,5\n2;Zoë;-3,25\n3;c;8\n4;d e;23.000\n",
    "gaps.csv": "id;name;price\n1;a b;1\xa0200,5\n2;Zoë;-3,25\n3;c;8\n4;d e;23\xa0000\n",
    "minus.csv": CLEAN.replace("-", "\u2212"),
    "packed.csv.zst": zstd(CLEAN),
    "frames.jsonl.zst": zstd(LINES[:20]) + zstd(LINES[20:]),
    "members.jsonl.gz": gzip.compress(LINES[:20].encode()) + gzip.compress(LINES[20:].encode()),
    "joined.jsonl": "".join("\ufeff" + line for line in LINES.splitlines(True)),
    "array.json": json.dumps(ROWS, ensure_ascii=False),
    "indented.json": "\ufeff" + json.dumps(ROWS, ensure_ascii=False, indent=2).replace("\n", "\r\n"),
    "array.jsonl": json.dumps(ROWS, indent=1),
    "array.json.gz": gzip.compress(json.dumps(ROWS).encode()),
}


@both_modes
@pytest.mark.parametrize("name", SAME)
def test_variants_give_the_clean_rows_without_a_word(name, mode):
    epoch = Epoch(put(name, SAME[name]), mode=mode)
    assert (columns_of(epoch), epoch.failures) == (COLUMNS, [])
    assert not [said for said in epoch.said if name in said]


@both_modes
@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("Report\n\n" + CLEAN, "title above line 3"),
        ("Report,,\n,,\n" + CLEAN, "title above line 3"),
        ("Exported,2024-01-05,\nRows,4,\n" + CLEAN, "title above line 3"),
        ("# made by a tool\n# with, commas\n" + CLEAN, "title above line 3"),
        ("Item,,Money\n" + CLEAN, "title above line 2"),
        (HEADER + ",,EUR\n" + BODY, "units in line 2"),
        (HEADER + "-,text,EUR\n" + BODY, "units in line 2"),
        (HEADER + "-,text,EUR\n#,word,gross\n" + BODY, "further header in lines 2 to 3"),
        (CLEAN + "Total,,24205.25\n", "totals in line 6"),
        (CLEAN + ",Total,24205.25\n,,\n", "totals in line 6"),
    ],
)
def test_lines_that_are_no_rows_are_passed_over_and_named(content, phrase, mode):
    epoch = Epoch(put("a.csv", content), mode=mode)
    assert (columns_of(epoch), epoch.failures) == (COLUMNS, [])
    assert f"the {phrase} of a.csv" in epoch.reading.passed_over


@pytest.mark.parametrize("tickers", ["A", "AB", "ABCDEF", ["7203.T"]])
def test_a_header_of_several_levels_as_pandas_writes_it(tickers):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], list(tickers)], names=["Price", "Ticker"])
    pd.DataFrame(1.5, pd.date_range("2020-01-02", periods=5, name="Date"), columns).to_csv("a.csv")
    epoch = Epoch("a.csv", columns="Date+Volume" if len(tickers) == 1 else "Date+Volume B")
    assert list(columns_of(epoch).values()) == [[f"2020-01-0{day}" for day in range(2, 7)], [1.5] * 5]
    assert "the further header in lines 2 to 3 of a.csv" in epoch.reading.passed_over


def test_empty_rows_are_counted():
    put("a.csv", "a,b\n,\n" + "1,2\n" * 300 + '\n"",""\n,\n3,4\n')
    for _ in ("indexed anew", "with the kept index"):
        epoch = Epoch("a.csv")
        assert (epoch.samples, epoch.reading.passed_over) == (301, "3 empty rows")
    with mock.patch.object(csv_rows, "notice") as notice:
        assert Epoch("a.csv", mode="streaming").samples == 301
    assert "passed over 3 rows with only empty cells" in notice.call_args.args[0]


@both_modes
def test_totals_and_odd_cells_far_down_are_told_of(mode):
    put("a.csv", "id;price\n" + "1;2\n" * 300 + "2;1,200\nTotal;3000\n")
    with mock.patch.object(csv_rows, "notice") as notice:
        assert Epoch("a.csv", mode=mode)["id"] == [1] * 300 + [2]
    cell, total = sorted(call.args[0] for call in notice.call_args_list)
    assert "line 302: price holds '1,200'" in cell and "line 303 is passed over as a row of totals" in total


@pytest.mark.parametrize(
    ("content", "column", "values", "words"),
    [
        ('id,price\n1,"1,200"\n2,"3,400"\n', "price", [1200, 3400], "line 2: 1,200 in price is read as 1200"),
        ("id\tx\n1\t3,12\n2\t5\n", "x", [3.12, 5], "line 2: the comma of 3,12 in x is read as a decimal one"),
        (",text,n\n0,a,many\n1,b,2\n2,c,3\n", "text", ["a", "b", "c"], "line 2: n holds 'many'"),
        ("0,1\n7,8\n5,6\n", "1", [8, 6], "line 1 is read as the columns' numbers"),
        ("name,ticket\nAl,A/5\nBo,12\nCy,34\n", "name", ["Al", "Bo", "Cy"], "line 2: ticket holds 'A/5'"),
        ("id,mass\n1,5 kg\n2,7 kg\n", "mass", ["5 kg", "7 kg"], "line 2: '5 kg' is no plain number"),
        (CLEAN.replace("-3.25", "(3.25)"), "price", [1200.5, "(3.25)", 8, 23000], "line 3: price holds '(3.25)'"),
        ("a/0.jpg,cat\na/1.jpg,dog\n", "column2", ["cat", "dog"], "line 1 is read as data"),
        ("Cities\n\nname,land\nRome,Italy\nOslo,Norway\n", "name", ["Rome", "Oslo"], "line 1 is passed over"),
    ],
)
def test_a_reading_that_may_surprise_is_said(content, column, values, words):
    epoch = Epoch(put("a.csv", content))
    assert epoch[column] == values and words in epoch.said[0]


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        ("id,2019,2020\n1,2,3\n4,5,6\n", "2019", [2, 5]),
        ("land,2019,2020\nPeru,2,3\nChad,5,6\n", "2020", [3, 6]),
        (",0,1\n0,2.5,3\n1,5,6\n", "0", [2.5, 5]),
        ("id,y\n0,1\n5,1\n2,1\n", "id", [0, 5, 2]),
        ("from,to\n1990,1995\n5,7\n", "from", [1990, 5]),
        ("0,1\n1,1\n2,0\n", "column1", [0, 1, 2]),
        ("zip,n\n01234,1\n99999,2\n", "zip", ["01234", "99999"]),
        ("text\nWell, yes\nno\nOne, two, three\n", "text", ["Well, yes", "no", "One, two, three"]),
        ("name,n\nfirst,NA\nb,1\nc,2\n", "name", ["first", "b", "c"]),
        ('n,ids2\n1,"[1, 2]"\n2,[3 4]\n', "ids2", [[1, 2], [3, 4]]),
        ('n\ttext\n1\t"Open\n2\tplain\n3\tshut."\n4\t"Hi," I\n', "text", ['"Open', "plain", 'shut."', '"Hi," I']),
        ('n\ttext\n1\t"two\nlines"\n2\t" kept "\n', "text", ["two\nlines", " kept "]),
    ],
)
def test_tables_that_resemble_others(content, column, values):
    epoch = Epoch(put("a.csv", content))
    assert (epoch[column], epoch.failures) == (values, [])


@pytest.mark.parametrize(
    ("content", "words", "chosen", "column", "values"),
    [
        ("a;b\nx;1,200\ny;3,400\n", "line 2: 1,200 in b .*decimal=comma", {"decimal": "comma"}, "b", [1.2, 3.4]),
        ("a;b\nx;1.200\ny;3.400\n", "line 2: 1.200 in b .*decimal=comma", {"decimal": "comma"}, "b", [1200, 3400]),
        ("price\n1,5\n2,25\n3,5\n", "line 1: .*separator=none", {"separator": "none"}, "price", [1.5, 2.25, 3.5]),
        ("Cities\nname,land\nRome,Italy\n", "line 1: .*header=LINE", {"header": "2"}, "name", ["Rome"]),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_knob_that_decides(content, words, chosen, column, values):
    with pytest.raises(UsageError, match=words):
        Epoch(put("a.csv", content))
    assert Epoch("a.csv", **chosen)[column] == values


@both_modes
@pytest.mark.parametrize(
    ("name", "content", "encoding", "line"),
    [
        ("a.csv", "n,text\n1,今日は晴れ\n", "shift_jis", "2"),
        ("a.csv", "n,text\r\n" + "1,plain\r\n" * 3000 + "2,café\r\n", "cp1252", "3,002"),
        ("a.csv", "n\ttext\r\n1\tcafé\r\n", "utf-16", "1"),
        ("a.csv", "n,text\n1,plain\n", "utf-16-le", "1"),
        ("a.jsonl", '{"text": "café"}', "utf-16", "1"),
        ("a.txt", "plain\ncafé\n", "latin-1", "2"),
    ],
    ids=lambda value: value[:12],
)
def test_another_encoding_is_refused_until_it_is_given(name, content, encoding, line, mode):
    put(name, content.encode(encoding))
    with pytest.raises(UsageError, match=f"{name}, line {line}: .*--set text_encoding="):
        Epoch(name, mode=mode)
    assert content.rstrip('"}\r\n').endswith(Epoch(name, mode=mode, text_encoding=encoding)["text"][-1])


@pytest.mark.parametrize(
    ("name", "content", "chosen", "words"),
    [
        ("a.csv", CLEAN, {"text_encoding": "hex"}, "unknown encoding 'hex'"),
        ("a.csv", CLEAN, {"header": "0"}, "header must be"),
        ("a.csv", HEADER, {}, "has no row"),
        ("a.jsonl", "{'a': 1}\n{'a': 2}\n", {}, "line 1: Expecting property name"),
        ("a.jsonl", json.dumps(ROWS[0], indent=2), {}, "line 1: an object starts here"),
        ("a.json", '[\n{"a": 1},\n{"a": 2}\n{"a": 3}]', {}, "line 3: Expecting ','"),
        ("a.json", '[\n{"a": 1},\n{"a": ', {}, "line 3: Expecting value"),
    ],
)
def test_what_cannot_be_read_is_refused(name, content, chosen, words):
    with pytest.raises(UsageError, match=words):
        Epoch(put(name, content), **chosen)


CELLS = st.text('ab,;"\n é', min_size=1).map(lambda cell: f"x{cell}y")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(CELLS, st.integers(-999, 999), CELLS), min_size=3), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    csv.writer(written := io.StringIO(), delimiter=separator).writerows([("first", "n", "last"), *rows])
    file = csv_rows.CsvFile(put(str(tmp_path_factory.getbasetemp() / "written.csv"), written.getvalue()))
    assert [tuple(row.fields.values()) for row in file.rows(Turn(0, 1))] == rows


@both_modes
@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_in_parts(mode, indent, monkeypatch):
    monkeypatch.setattr(json_rows, "_PART", 7)
    rows = [{"n": number + 0.125, "text": 'é], "' * number} for number in range(30)]
    epoch = Epoch(put("a.json", json.dumps(rows, indent=indent, ensure_ascii=False)), mode=mode)
    assert (epoch["n"], epoch["text"]) == ([row["n"] for row in rows], [row["text"] for row in rows])


@both_modes
def test_lines_of_lists_and_of_plain_text(mode):
    assert Epoch(put("a.jsonl", "[1, 2]\n[3, 4]\n"), mode=mode)["value"] == [[1, 2], [3, 4]]
    assert Epoch(put("a.txt", 'a, "b\r\n\n  {c}\n'), mode=mode)["text"] == ['a, "b', "  {c}"]


@both_modes
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_hive_partitions_give_their_columns(mode, form):
    for number, folder in enumerate(["year=2023/city=New%20York", "year=2024/city=__HIVE_DEFAULT_PARTITION__"]):
        name = put(f"data/{folder}/part-0.{form}", f"id,n\n{number},5\n")
        if form == "parquet":
            pq.write_table(pa.table({"id": [number]}), name)
    epoch = Epoch("data", mode=mode)
    assert (epoch["id"], epoch["year"], epoch["city"]) == ([0, 1], [2023, 2024], ["New York", None])
    assert Epoch("data", mode=mode, columns="year")["year"] == [2023, 2024]


@both_modes
@pytest.mark.parametrize("plain", [40, 1200])
def test_images_are_decoded_in_the_rows_that_have_them(mode, plain):
    put("chat/0.jpg", picture())
    talk = {"conversations": [{"value": "What is this?"}]}
    rows = [talk] * plain + [talk | {"image": "0.jpg"}] * 2 + [talk]
    epoch = Epoch(put("chat/a.jsonl", "\n".join(map(json.dumps, rows))), mode=mode, batch_size=2000)
    assert (epoch.samples, epoch.failures) == (plain + 3, [])
    assert [tuple(each.shape) for each in epoch["image"] if each is not None] == [(3, 8, 8)] * 2


def test_text_without_spaces_is_tokenized_and_a_date_is_not():
    row = {"question": "今天天气怎么样", "answer": "今天是晴天", "created": "2024-01-05 10:00:00"}
    epoch = Epoch(put("a.jsonl", json.dumps(row)), tokenizer="bytes")
    assert epoch["input_ids"] == [list("今天天气怎么样\n今天是晴天".encode())]


def test_a_date_beyond_the_year_9999():
    pq.write_table(pa.table({"x": [1.0], "until": pa.array([2**60], pa.timestamp("us"))}), "a.parquet")
    assert Epoch("a.parquet")["until"][0].astype("int64") == 2**60


def test_a_long_line_with_an_open_quotation_mark_takes_memory_in_proportion():
    rows, length = "1,some words\n" * 300, 2_000_000
    file = csv_rows.CsvFile(put("a.csv", f'id,text\n{rows}2,"{"a" * length}\n{rows}'))
    tracemalloc.start()
    try:
        ids = [row.fields["id"] for row in file.rows(Turn(0, 1))]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert ids == [1] * 300 + [2] + [1] * 300 and peak < 20 * length


def test_beyond_the_limits_a_table_is_refused(monkeypatch):
    monkeypatch.setattr(text, "LONGEST_ROW", 50)
    with pytest.raises(UsageError, match=r"line 2: .*limit of 50 characters"):
        Epoch(put("a.txt", "short\n" + "long" * 20))
    monkeypatch.setattr(layout, "MOST_COLUMNS", 2)
    with pytest.raises(UsageError, match="3 columns are more than the limit of 2"):
        Epoch(put("a.csv", CLEAN))


@pytest.mark.parametrize(("form", "words"), [("parquet", "about"), ("txt.gz", "more than")])
def test_a_table_that_does_not_fit_the_disk_is_refused_and_never_cut(form, words, monkeypatch):
    name = put(f"a.{form}", gzip.compress(b"a line\n" * 2000))
    if form == "parquet":
        pq.write_table(pa.table({"n": range(2000)}), name)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: mock.Mock(free=10_000))
    with pytest.raises(UsageError, match=f"needs {words} .*mode=streaming"):
        Epoch(name)
    assert not list(Path(".scratch").glob("table-*"))
    assert Epoch(name, mode="streaming").samples == 2000
