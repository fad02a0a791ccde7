import gzip
import json
import math
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from formats import Epoch, picture, put, tone

from dltui.datasets.tokens import tokenizer_named
from dltui.model.errors import UsageError

ROWS = [{"id": number, "text": f"café {'word ' * number}end", "score": number / 4} for number in range(10)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
both_modes = pytest.mark.parametrize("mode", ["indexed", "streaming"])


def separated(separator=",", end="\n"):
    return "".join(separator.join(map(str, cells)) + end for cells in (ROWS[0], *(row.values() for row in ROWS)))


def parquet(rows, name="rows.parquet", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), name, **options)
    return name


TEXT_FILES = {
    "plain.jsonl": LINES,
    "named.json": LINES,
    "marked.jsonl": "\ufeff" + LINES,
    "windows.jsonl": LINES.replace("\n", "\r\n"),
    "blank.jsonl": "\n" + LINES.replace("\n", "\n  \n"),
    "unended.ndjson": LINES.rstrip(),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "plain.csv": separated(),
    "tabs.tsv": separated("\t"),
    "bars.csv": separated("|"),
    "excel.csv": "\ufeff" + separated(end="\r\n") + ",,\r\n",
    "german.csv": separated(";").replace(".", ","),
    "told.csv": "sep=;\n" + separated(";"),
    "tabs.csv": separated("\t", "\r\n"),
    "mac.csv": separated(end="\r"),
    "blank.csv": "\n" + separated(end="\n\n"),
    "quoted.csv": "".join(f'"{line}"\n' for line in separated('","').splitlines()),
    "packed.csv.gz": gzip.compress(separated().encode()),
}


@both_modes
@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_files_read_as_people_save_them(name, mode):
    epoch = Epoch(put(name, TEXT_FILES[name]), mode=mode, batch_size=4)
    assert ({column: epoch[column] for column in ROWS[0]}, epoch.failures) == (
        {column: [row[column] for row in ROWS] for column in ROWS[0]},
        [],
    )


@both_modes
def test_cells_may_hold_separators_line_breaks_and_nothing(mode):
    epoch = Epoch(put("a.csv", 'text,n\n"a, b",1\n"one\n\n""two""",2\n5" nail,\nlast,4\n'), mode=mode)
    assert epoch["text"] == ["a, b", 'one\n\n"two"', '5" nail', "last"]
    assert [None if math.isnan(each) else each for each in epoch["n"]] == [1, 2, None, 4]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1,2.5\n3,4.5\n5,6.5\n", [1, 3, 5]),
        ("ham\thello\nspam\twin\nham\tbye\n", ["ham", "spam", "ham"]),
        ("".join(f"{name}|Well, it was a long time ago, or so they say {name}\n" for name in "abc"), list("abc")),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(text, first):
    assert Epoch(put("a.csv", text))["column1"] == first


def test_another_table_in_the_folder_is_passed_over():
    put("data/passengers.csv", separated())
    put("data/submission.csv", "id,survived\n99,1\n")
    epoch = Epoch("data")
    assert epoch["id"] == list(range(10)) and "submission.csv" in epoch.reading.passed_over


def test_files_are_found_in_a_folder_near_the_table_or_said_to_be_absent():
    put("data/meta/rows.csv", "file,label\na.wav,1\n")
    assert "not near the table" in Epoch("data/meta/rows.csv").reading.passed_over
    put("other/audio/a.wav", tone())
    assert Epoch(put("other/meta/rows.csv", "file,label\na.wav,1\n")).batches[0]["file"].shape == (1, 8000)


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"id": "x" * 40, "messages": [{"role": "user", "content": "a b"}, {"role": "bot", "content": "c"}]}, "a b\nc"),
        ({"instruction": "do it", "input": "", "output": "it is done", "source": "web"}, "do it\nit is done"),
        ({"title": "a long title", "text": "short"}, "short"),
    ],
)
def test_the_text_that_is_tokenized(row, text):
    epoch = Epoch(put("a.jsonl", json.dumps(row)), tokenizer="bytes")
    assert epoch["input_ids"] == [list(text.encode())] and epoch.reading.decoded.endswith("into tokens")


@both_modes
@pytest.mark.parametrize("form", ["parquet", "feather", "compressed feather", "stream"])
def test_columnar_files(form, mode):
    table, name = pa.Table.from_pylist(ROWS), "rows.arrow"
    if form == "parquet":
        name = parquet(ROWS, row_group_size=3)
    elif form == "stream":
        with pa.ipc.new_stream(name, table.schema) as writer:
            writer.write_table(table, max_chunksize=3)
    else:
        pyarrow.feather.write_feather(table, name, "zstd" if "compressed" in form else "uncompressed", chunksize=3)
    epoch = Epoch(name, mode=mode, batch_size=4, columns="id+text")
    assert (epoch["id"], epoch["text"], epoch["score"]) == (list(range(10)), [row["text"] for row in ROWS], [])


@both_modes
@pytest.mark.parametrize("backend", ["builtin", "datasets"])
def test_a_saved_dataset_gives_its_training_split(mode, backend):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_list([row | {"image": {"bytes": picture(), "path": None}} for row in ROWS])
    rows = rows.cast_column("image", datasets.Image())
    datasets.DatasetDict(train=rows, test=rows.select([0])).save_to_disk("saved")
    epoch = Epoch("saved", mode=mode, backend=backend)
    assert (epoch["id"], epoch.batches[0]["image"].shape) == (list(range(10)), (10, 3, 8, 8))
    assert "test/" in epoch.reading.passed_over


@both_modes
def test_images_and_sound_are_decoded_from_bytes_and_from_paths(mode):
    row = {"picture": picture("PNG"), "photo": "a.jpg", "audio": {"bytes": tone(8000, 0.5, form="FLAC"), "path": "a"}}
    put("data/a.jpg", picture())
    [batch] = Epoch(parquet([row] * 3, "data/rows.parquet"), mode=mode).batches
    assert [tuple(batch[name].shape) for name in row] == [(3, 3, 8, 8), (3, 3, 8, 8), (3, 8000)]


@pytest.mark.parametrize(
    ("padding", "mask"),
    [
        ("longest", [[1, 0, 0], [1, 1, 1], [1, 1, 0]]),
        ("max_length", [[1, 0, 0, 0], [1, 1, 1, 0], [1, 1, 0, 0]]),
        ("packed", [[1, 1, 1, 1], [1, 1, 0, 0]]),
    ],
)
def test_tokens_are_padded_or_packed_and_samples_stay_samples(padding, mask):
    epoch = Epoch(parquet([{"input_ids": ids} for ids in ([1], [2, 3, 4], [5, 6])]), padding=padding, max_length=4)
    assert (epoch["attention_mask"], epoch.samples) == (mask, 3)
    assert [token for row in epoch["input_ids"] for token in row if token] == [1, 2, 3, 4, 5, 6]


def test_padding_that_was_stored_is_not_taken_for_tokens():
    rows = [
        {"input_ids": [7, 8, 0, 0], "attention_mask": [1, 1, 0, 0]},
        {"input_ids": [9] * 4, "attention_mask": [1] * 4},
    ]
    assert Epoch(parquet(rows))["attention_mask"] == [[1, 1, 0, 0], [1] * 4]


def test_a_tokenizer_gives_its_tokens_whatever_padding_and_truncation_its_file_sets():
    pytest.importorskip("tokenizers")
    padding = {"strategy": {"Fixed": 20}, "direction": "Left", "pad_id": 0, "pad_type_id": 0, "pad_token": "?"}
    tokenizer = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": {"?": 0, "café": 1, "word": 2, "end": 3}, "unk_token": "?"},
        "pre_tokenizer": {"type": "Whitespace"},
        "padding": padding,
        "truncation": {"max_length": 3, "direction": "Left", "strategy": "LongestFirst", "stride": 0},
    }
    put("model/tokenizer.json", json.dumps(tokenizer))
    tokens = [[1, *[2] * row["id"], 3] for row in ROWS]
    epoch = Epoch(put("a.jsonl", LINES), tokenizer="model", batch_size=1, max_length=6)
    assert epoch["input_ids"] == [each[:6] for each in tokens]
    uncut = pickle.loads(pickle.dumps(tokenizer_named("model", None)))
    assert uncut([row["text"] for row in ROWS]) == tokens
    with pytest.raises(UsageError, match=r"tokenizer=none\.json"):
        Epoch("a.jsonl", tokenizer="none.json")


@both_modes
def test_broken_rows_and_files_are_named_and_skipped(mode):
    put("lines/a.jsonl", '{"id": 0}\n{"id": \n{"id": 1}\n')
    put("lines/b.jsonl.gz", b"not packed")
    epoch = Epoch("lines", mode=mode)
    assert epoch["id"] == [0, 1] and len(epoch.failures) == 2
    assert "a.jsonl, line 2" in epoch.failures[0] and "b.jsonl.gz" in epoch.failures[1]
    epoch = Epoch(put("a.csv", "a,b\n" + "1,2\n" * 20 + "3\n4,x\n5,6\n"), mode=mode)
    assert epoch["b"][-2:] == ["x", 6] and len(epoch.failures) == 1 and "line 22" in epoch.failures[0]
    parquet([{"image": picture()}, {"image": picture()[:200]}, {"image": None}], "table/a.parquet")
    put("table/b.parquet", Path("table/a.parquet").read_bytes()[:-20])
    epoch = Epoch("table", mode=mode)
    assert epoch.samples == 1
    assert sorted(Path(each.partition(":")[0]).name for each in epoch.failures) == [
        "a.parquet, row 2",
        "a.parquet, row 3",
        "b.parquet",
    ]


@pytest.mark.slow
@both_modes
@pytest.mark.parametrize("files", [1, 2, 5])
@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_workers_give_each_row_once(mode, files, form):
    for number in range(files):
        rows = [{"id": each} for each in range(number, 100, files)]
        name = f"data/{number}.{form}"
        parquet(rows, name) if form == "parquet" else put(name, "\n".join(map(json.dumps, rows)))
    found = Epoch("data", mode=mode, workers=3, shuffle=True, buffer_size=16, batch_size=7, persistent=False)["id"]
    assert sorted(found) == list(range(100)) != found


def test_an_unknown_column_is_refused_with_the_known_ones():
    with pytest.raises(UsageError, match="text"):
        Epoch(put("a.jsonl", LINES), columns="txet")
