import csv
import io
import random
from datetime import datetime

import pytest

from tamis.errors import InputError

NAMES = ["town", "day", "people", "rain"]
ROWS = [
    ["Zürich", "2024-01-31", "1200", "0.5"],
    ["São Paulo", "2024-02-01", "35", "12.25"],
    ["Genève", "2024-02-13", "1234567", "-3.75"],
    ["Málaga", "2024-03-05", "8", "1500.5"],
]
EXPECTED = {
    "town": [row[0] for row in ROWS],
    "day": [datetime.fromisoformat(row[1]) for row in ROWS],
    "people": [1200, 35, 1234567, 8],
    "rain": [0.5, 12.25, -3.75, 1500.5],
}


def format_csv(sep=",", end="\n", cell=str, rows=(NAMES, *ROWS)):
    return "".join(sep.join(map(cell, row)) + end for row in rows)


TEXT, HEADER, BODY = format_csv(), format_csv(rows=[NAMES]), format_csv(rows=ROWS)
EQUIVALENT_FILES = {
    "plain": TEXT,
    "crlf": format_csv(end="\r\n"),
    "cr": format_csv(end="\r"),
    "cr cr lf": format_csv(end="\r\r\n"),
    "mixed line ends": HEADER + format_csv(end="\r\n", rows=ROWS),
    "no last line end": TEXT.rstrip(),
    "blank lines": "\n\n" + format_csv(end="\n\n"),
    "a line of spaces": HEADER + "   \n" + BODY,
    "rows of separators": HEADER + ",,,\n" + BODY + ",,,\n,,,\n",
    "semicolons": format_csv(";"),
    "decimal commas": format_csv(";").replace(".", ","),
    "quoted decimal commas": format_csv(cell=lambda c: f'"{c.replace(".", ",")}"'),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "spaces": format_csv("   ", cell=lambda c: f'"{c}"' if " " in c else c),
    "all quoted": format_csv(cell='"{}"'.format),
    "space after separator": format_csv(", "),
    "space before quotes": format_csv(", ", cell='"{}"'.format),
    "padded cells": format_csv(cell="{:^12}".format),
    "trailing separators": format_csv(end=",\n"),
    "trailing separators below the header": HEADER + format_csv(end=",\n", rows=ROWS),
    "trailing separator in the header": format_csv(end=",\n", rows=[NAMES]) + BODY,
    "sep line": "sep=;\n" + format_csv(";"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": format_csv("\t", "\r\n").encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "commented header": "# " + TEXT,
    "end-of-file character": TEXT + "\x1a",
}
FILES_WITH_DIAGNOSTICS = {
    "cp1252": (TEXT.encode("cp1252"), "Windows-1252"),
    "title": ("Rain report\n\n" + TEXT, "'Rain report'"),
    "title with a comma": ("Rain, by town\n" + format_csv(";"), "above the table"),
    "padded title": ("Rain report,,,\n,,,\n" + TEXT, "on line 1."),
    "details": ("Exported,2024-05-01,,\nRows,4,,\n\n" + TEXT, "on line 1 and 1 more"),
    "comments": ("# one, two\n# three\n" + TEXT, "on line 1 and 1 more"),
    "group names": ("Where,,Counts,\n" + TEXT, "on line 1."),
    "repeated group names": ("Place,Place,Counts,Counts\n" + TEXT, "on line 1."),
    "units": (HEADER + ",,persons,mm\n" + BODY, "line 2"),
    "total": (TEXT + "Total,,1235810,1509.5\n", "'Total' on line 6"),
    "source": (TEXT + "\nSource: our own gauges\n", "line 7"),
    "code fence": ("```csv\n" + TEXT + "```\n", "below the table"),
    "files joined": (
        format_csv(rows=[NAMES, *ROWS[:2], NAMES, *ROWS[2:]]),
        "repeat of the header: line 4",
    ),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_syntax_gives_the_same_values(read_text, variant):
    result = read_text(EQUIVALENT_FILES[variant])
    assert (result.values, result.messages) == (EXPECTED, "")


@pytest.mark.parametrize("variant", FILES_WITH_DIAGNOSTICS)
def test_skipped_lines_and_guesses_are_reported(read_text, variant):
    content, message = FILES_WITH_DIAGNOSTICS[variant]
    result = read_text(content)
    assert result.values == EXPECTED
    assert message in result.messages


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2\n3,4\n", {"column_0": [1, 3], "column_1": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_0": [1.5, 3.5], "column_1": [2.5, 4.5]}),
        ("x,NA,2\ny,3,4\n", {"column_0": ["x", "y"], "column_1": [None, 3], "column_2": [2, 4]}),
        ("1.5 2\n3.5 4\n", {"column_0": [1.5, 3.5], "column_1": [2, 4]}),
        ("# a b\n1.5 2\n3.5 4\n", {"a": [1.5, 3.5], "b": [2, 4]}),
        ("5\n7\n", {"column_0": [5, 7]}),
        ("v\n1,5\n2,25\n3\n", {"v": [1.5, 2.25, 3]}),
        ("mean rain\n1.5\n2\n", {"mean rain": [1.5, 2]}),
        ("v\n1 200\n3 400\n", {"v": [1200, 3400]}),
        ("0,1,2\n.5,.25,.75\n", {"0": [0.5], "1": [0.25], "2": [0.75]}),
        ("town,2019,2020\nA,7,5\nB,1,2\n", {"town": ["A", "B"], "2019": [7, 1], "2020": [5, 2]}),
        ("id,2019,2020\n1,7,5\n2,1,2\n", {"id": [1, 2], "2019": [7, 1], "2020": [5, 2]}),
        (",a\n0,5\n1,6\n", {"column_0": [0, 1], "a": [5, 6]}),
        ("a\tb\nx\t1\t2\ny\t3\t4\n", {"column_0": ["x", "y"], "a": [1, 3], "b": [2, 4]}),
        ("a,a,a_2\n1,2,3\n", {"a": [1], "a_3": [2], "a_2": [3]}),
        ('"rain\n(mm)",b\n1,2\n', {"rain (mm)": [1], "b": [2]}),
        ("name,town\nAda,London\n", {"name": ["Ada"], "town": ["London"]}),
        ("a,b,\nc,d,e\nf,g,h\n", {"a": ["c", "f"], "b": ["d", "g"], "column_2": ["e", "h"]}),
        ("k,v\nA,1\n\nB,\n", {"k": ["A", "B"], "v": [1, None]}),
        ("a, kg;b, m\n1,5;2,5\n", {"a, kg": [1.5], "b, m": [2.5]}),
        ("Rows,2\n\nname,v\nA,1\nB,2\n", {"name": ["A", "B"], "v": [1, 2]}),
        ("k,v\nTotal,1\nMen,2\nTotal,3\n", {"k": ["Total", "Men", "Total"], "v": [1, 2, 3]}),
        ("k,v\nA,ill\nB,2\nC,3\n", {"k": ["A", "B", "C"], "v": [None, 2, 3]}),
        ('k,v\n5" nail,1\n3" nail,2\n', {"k": ['5" nail', '3" nail'], "v": [1, 2]}),
        ('k,v\n"say \\"hi, you\\" now",1\n', {"k": ['say "hi, you" now'], "v": [1]}),
        ('k\tv\n"Hi" he said\t1\n"oh\t2\n', {"k": ['"Hi" he said', '"oh'], "v": [1, 2]}),
        ("k,v\na;b,1\nc;d,2\ne;f,3\ng;h,4\ni;j,5\n", None),
    ],
)
def test_headers_and_dialects(read_text, content, expected):
    expected = expected or {"k": ["a;b", "c;d", "e;f", "g;h", "i;j"], "v": [1, 2, 3, 4, 5]}
    assert read_text(content).values == expected


def test_options_override_detection(read_text):
    assert read_text("1,2\n3,4\n", header=True).values == {"1": [3], "2": [4]}
    assert read_text("a,b\nc,d\n", header=False).values["column_0"] == ["a", "c"]
    assert read_text("x,y\n1,2\na,b\n3,4\n", skip=2).values == {"a": [3], "b": [4]}
    assert read_text("a:b\n1:2\n", sep=":").values == {"a": [1], "b": [2]}
    assert read_text("a\tb\n1\t2\n", sep="\\t").values == {"a": [1], "b": [2]}
    assert read_text("é,b\n1,2\n".encode("cp850"), encoding="cp850").values["é"] == [1]


@pytest.mark.parametrize(
    "options", [{"sep": "ab"}, {"encoding": "hex"}, {"decimal": ";"}, {"skip": -1}, {"header": 0}]
)
def test_invalid_options_are_named(read_text, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        read_text(TEXT, **options)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["José", "Müller"]),
        ("cp1252", ["5 °C", "€ x"]),
        ("cp1252", ["Tromsø", "Ålesund"]),
    ],
)
def test_code_pages(read_text, encoding, words):
    text = "k,v\n" + "".join(f"{generate_text},1\n" for generate_text in words)
    assert read_text(text.encode(encoding)).cells["k"] == words


@pytest.mark.usefixtures("small_batches")
def test_encoding_is_detected_from_a_late_non_ascii_byte(read_text):
    text = "k,v\n" + "plain,1\n" * 5000 + "Genève,2\n"
    for encoding in ("utf-8", "cp1252"):
        assert read_text(text.encode(encoding)).cells["k"][-1] == "Genève"


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(12))
def test_cells_round_trip(read_text, seed):
    rng = random.Random(seed)
    sep, end = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    letters = ["a", "é", "字", " ", '"', "\n", "\r\n", ",", ";", "\t", "0"]
    texts = ["x" + "".join(rng.choices(letters, k=rng.randrange(9))) for _ in range(2000)]
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(file, delimiter=sep, lineterminator=end, quoting=quoting)
    writer.writerows([("n", "text"), *enumerate(texts)])
    result = read_text(file.getvalue().encode(rng.choice(["utf-8", "utf-16"])))
    assert len(result.batches) > 5
    assert result.cells == {"n": [str(n) for n in range(2000)], "text": texts}


def test_ragged_rows_keep_their_index_and_are_reported(read_text):
    result = read_text("a,b,c\n1,2,3\n4,5\n\n6,7,8,9\n1,1,1\n2,2,2\n3,3,3\n")
    assert result.values["a"] == [1, 4, None, 1, 2, 3]
    assert result.values["c"][:3] == [3, None, None]
    assert result.cells["c"][2] == "8,9"
    assert "Too few cells, the rest taken as missing: line 3" in result.messages
    assert "More cells than there are columns, so not compared: line 5" in result.messages


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_invalid_cell_is_reported_with_its_line(read_text, end):
    text = "Title\n\nk,v\n" + '"two\nlines",1\n\n' * 2000 + "x,oops\ny,2\n"
    result = read_text(text.replace("\n", end))
    assert result.values["v"] == [1] * 2000 + [None, 2]
    assert "'oops' on line 6,004" in result.messages


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is opened"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n5,v\n', "line 3: a quote is opened"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 names 2 columns, but the rows have 4"),
    ],
)
def test_parse_errors_name_their_cause(read_text, content, cause):
    with pytest.raises(InputError, match=cause):
        read_text(content)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("sep", ["\t", ",", ";"])
@pytest.mark.parametrize(("first", "last"), [(3, 4), (20, 90), (1500, 1501), (1500, 1900)])
@pytest.mark.parametrize("cells", [('"Old road', 'span 5"'), ('"', '"')])
def test_stray_quotes_enclose_no_rows(read_text, sep, first, last, cells):
    remarks = ["seen"] * 2000
    remarks[first], remarks[last] = cells
    rows = [("n", "remark", "m"), *((str(n), remark, "1") for n, remark in enumerate(remarks))]
    result = read_text("".join(sep.join(row) + "\n" for row in rows))
    assert result.values["remark"] == remarks


@pytest.mark.usefixtures("small_batches")
def test_a_late_unclosed_quote_in_tsv_is_literal(read_text):
    result = read_text("n\tk\n" + "1\ta\n" * 2000 + '2\t"b\n' + "3\tc\n" * 2000)
    assert result.values["k"][2000:2002] == ['"b', "c"]
    assert "literal character, since rows follow it: line 2,002" in result.messages


def test_a_quoted_cell_that_may_hold_a_row_is_reported(read_text):
    result = read_text('k,text\na,"one\nb,two"\nc,three\nd,four\n')
    assert result.values["k"] == ["a", "c", "d"]
    assert "resemble rows: line 2" in result.messages


@pytest.mark.parametrize("title", ["Scan,Sample 7, March 4 2024", "One, two, three, four"])
@pytest.mark.parametrize("row", ["1.5,2\n", "a,b\n"])
def test_a_title_with_separators_is_not_the_header(read_text, title, row):
    assert list(read_text(f"{title}\nx,y\n" + row * 9).values) == ["x", "y"]


@pytest.mark.parametrize("gap", ["\n", ",,\n", "\nTravel\n", ",,\nTravel,,\n"])
@pytest.mark.parametrize(("first_count", "second_count"), [(35, 2), (500, 3), (12, 300)])
@pytest.mark.parametrize("row", ["Ada,Lyon,talk\n", "Ada,3,4.5\n"])
def test_stacked_tables_are_refused(read_text, gap, first_count, second_count, row):
    second = "what,how,cost\n" + "Fair,train,410\n" * second_count
    with pytest.raises(InputError, match="starts a second table"):
        read_text("who,where,why\n" + row * first_count + gap + second)


def test_rows_follow_a_header_that_adds_a_column(read_text):
    result = read_text("a,b\n" + "1,2\n" * 3 + "a,new,b\n" + "3,x,4\n" * 9)
    assert result.values == {"a": [1] * 3 + [3] * 9, "b": [2] * 3 + [4] * 9}
    assert "new header by name, without its new columns: line 5" in result.messages
