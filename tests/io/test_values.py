import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import tamis
from tamis.errors import InputError


@pytest.fixture
def column(read_text):
    """Read cells as a column `v` beside another."""

    def column(cells, sep=",", **options):
        return read_text(f"k{sep}v\n" + "".join(f'x{sep}"{cell}"\n' for cell in cells), **options)

    return column


@pytest.mark.parametrize(
    ("cells", "sep", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], ",", [1234.5, 12, 1e6]),
        (["1,234", "987"], ",", [1234, 987]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1.234", "2.500"], "\t", [1.234, 2.5]),
        (["1.234,5", "1.234", "7"], ";", [1234.5, 1234, 7]),
        (["1,234", "0,5"], ";", [1.234, 0.5]),
        (["1.234", "0.125"], ";", [1.234, 0.125]),
        (["1 234,5", "1\xa0000", "2\u202f000"], ";", [1234.5, 1000, 2000]),
        (["1'234.5", "12,34,567"], ";", [1234.5, 1234567]),
        (["1.5", "2.5", "3,5"], ",", [1.5, 2.5, 3.5]),
        (["$1,200.50", "-$3", "($4.00)", "5 €"], ",", [1200.5, -3, -4, 5]),
        (["12%", "7.5 %"], ",", [0.12, 0.075]),
        (["1E3", "+2", "\u22123", "4-", " 5 "], ",", [1000, 2, -3, -4, 5]),
        (["1,5E-3", "2"], ";", [0.0015, 2]),
        (["Inf", "-Infinity", "1"], ",", [float("inf"), -float("inf"), 1]),
        (["01", "09", "12"], ",", [1, 9, 12]),
        (["TRUE", "false", "NA"], ",", [True, False, None]),
        (["[1, 2.5]", "[3 4]", ""], ",", [[1, 2.5], [3, 4], None]),
    ],
)
def test_values(column, cells, sep, expected):
    result = column(cells, sep)
    assert result.values["v"] == expected
    assert result.cells["v"] == [cell or None for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "99999"],
        ["1234567890123456789", "9234567890123456781"],
        ["1.2.3", "1.10.2", "2.0.11"],
        ["555-123-4567", "555-987-6543"],
        ["10.0.0.1", "192.168.100.200"],
        ["2-1", "3-0"],
        ["None", "Some", "-"],
        ["1", "2", "3+", "3+", "3+", "1"],
    ],
)
def test_labels_stay_text(column, cells):
    assert column(cells).values["v"] == cells


@pytest.mark.parametrize(
    "literal", ["", " ", "NA", "n/a", "NaN", "NULL", "None", "-", "?", ".", "#DIV/0!", "\\N"]
)
def test_missing_values(column, literal):
    for cells, value in [("1.5", 1.5), ("2024-01-31", datetime(2024, 1, 31))]:
        result = column([literal, cells, literal])
        assert (result.values["v"], result.messages) == ([None, value, None], "")


def test_labels_are_trimmed_and_lose_no_break_spaces(column):
    assert column([" a\xa0b ", "NA", "a b"]).values["v"] == ["a b", None, "a b"]


def test_another_column_resolves_the_decimal_mark(read_text):
    assert read_text("a;b\n1.234;0,5\n").values == {"a": [1234], "b": [0.5]}


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_an_ambiguous_mark_is_refused(column, cell):
    with pytest.raises(InputError, match=f"line 3: in '{cell}'.*--decimal"):
        column(["7", cell], ";")
    assert column([cell], ";", decimal=cell[1]).values["v"] == [1.234]


@pytest.mark.usefixtures("small_batches")
def test_late_evidence_is_used(column):
    assert column(["1"] * 9000 + ["2.75"]).values["v"][-1] == 2.75
    assert column(["1"] * 9000 + ["2,75", "1.000"], ";").values["v"][-2:] == [2.75, 1000]
    assert column(["1,250"] * 9000 + ["2,5"] * 200, ";").values["v"][0] == 1.25
    assert column([""] * 1000 + ["late"]).values["v"][-1] == "late"
    assert column([""] * 9000 + ["2.5"]).values["v"][-1] == 2.5
    assert column(["01/02/2024"] * 9000 + ["01/13/2024"]).values["v"][0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "variant",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y",
        "%d-%m-%Y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S",
        "%Y-%m",
        "%b %Y",
    ],
)
def test_dates_are_read_as_strptime_reads_them(column, variant):
    rng = random.Random(0)
    timestamps = [datetime(1990, 1, 1) + timedelta(seconds=rng.uniform(0, 1e9)) for _ in range(200)]
    cells = [timestamp.strftime(variant) for timestamp in timestamps]
    assert column(cells).values["v"] == [datetime.strptime(cell, variant) for cell in cells]


def test_offsets_give_the_same_instant(column):
    cells = ["2024-01-31T10:00:00Z", "2024-01-31 15:30+05:30", "2024-01-31T09:30:00-0030"]
    for subset in (cells, [*cells, "31 Jan 2024 10:00 UTC"]):
        assert set(column(subset).values["v"]) == {datetime(2024, 1, 31, 10, tzinfo=UTC)}


def test_a_guessed_date_order_is_reported(column, read_text):
    cells = ["01/01/2024", "01/02/2024"]
    assert (
        "month to come first in 'v', as in '01/02/2024'; give --date-format"
        in column(cells).messages
    )
    assert column(cells, date_format="%d/%m/%Y").values["v"][1] == datetime(2024, 2, 1)
    assert column(cells, date_format="%m/%d/%Y").values["v"][1] == datetime(2024, 1, 2)
    assert column(["20240131"], date_format="%Y%m%d").values["v"] == [datetime(2024, 1, 31)]
    assert read_text("a,b\n01/02/2024,25/02/2024\n").values["a"] == [datetime(2024, 2, 1)]


@pytest.mark.usefixtures("small_batches")
def test_an_order_that_changes_is_refused(column):
    with pytest.raises(InputError, match="the other way round"):
        column(["25/02/2024"] * 2000 + ["02/25/2024"] * 2000)


def test_invalid_cells_are_missing_and_reported(column):
    result = column(["2024-01-31", "2024-02-30", "2024-03-01"])
    assert result.values["v"][1] is None
    assert "not being a date: '2024-02-30' on line 3" in result.messages
    result = column([*range(20), *["pending"] * 20])
    assert result.typed["v"].type == pa.float64()
    assert "'pending' on line 22 and 19 more" in result.messages
    result = column(["[1,2]"] * 20 + ["[1]"])
    assert result.values["v"][-2:] == [[1, 2], None]
    assert "a vector of 2 numbers: '[1]' on line 22" in result.messages


@pytest.mark.parametrize(
    ("first_year", "last_year"), [(1945, 1999), (1921, 2003), (1998, 2024), (2024, 2045)]
)
def test_two_digit_years_stay_in_one_range(column, first_year, last_year):
    dates = [datetime(year, 3, 25) for year in range(first_year, last_year + 1)]
    random.Random(0).shuffle(dates)
    assert column([date.strftime("%d/%m/%y") for date in dates]).values["v"] == dates


@pytest.mark.parametrize("variant", ["%y-%m-%d", "%y/%m/%d", "%d-%m-%y", "%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("is_monthly", [False, True])
def test_the_order_with_regular_steps_is_chosen(column, variant, is_monthly):
    dates = [
        datetime(2020 + n // 12, n % 12 + 1, 1)
        if is_monthly
        else datetime(2020, 1, 1) + timedelta(n)
        for n in range(50)
    ]
    assert column([date.strftime(variant) for date in dates] * 2).values["v"] == dates * 2


@pytest.mark.parametrize(
    "cells",
    [
        ["+14155552671", "+442079460958"],
        [*map(str, range(536_000, 536_200)), "C536379", "C536383", "A563185"],
        ["NA", "US", "DE", "NA"],
        ["NA", "EU", "APAC"],
    ],
)
def test_codes_are_neither_numbers_nor_missing(column, cells):
    assert column(cells).values["v"] == cells


def test_combining_accents_give_the_same_label(column):
    assert column(["Gene\u0300ve", "", "Genève"]).values["v"] == ["Genève", None, "Genève"]


def test_full_width_digits(column):
    def widen(text):
        return "".join(chr(ord(character) + 0xFEE0) for character in text)

    assert column([widen("12.5"), widen("-3"), "4"]).values["v"] == [12.5, -3, 4]
    assert column([widen("2024/01/31")]).values["v"] == [datetime(2024, 1, 31)]


def test_durations_are_seconds(column, read, read_text):
    assert column(["1:30:00", "26:00:01", "-0:01:00"]).values["v"] == [5400, 93_601, -60]
    assert column(["0 days 00:00:01.5", "1 day, 0:00:00"]).values["v"] == [1.5, 86_400]
    assert read_text("elapsed,at\n0:01:00,10:30\n").values == {"elapsed": [60], "at": ["10:30"]}
    assert read(pa.table({"v": [timedelta(minutes=2), None]})).values["v"] == [120, None]


def test_serial_dates(column, read_text):
    values = read_text("order date,price\n45322,45322\n45322.5,45323\n").values
    assert values["order date"] == [datetime(2024, 1, 31), datetime(2024, 1, 31, 12)]
    assert values["price"] == [45322, 45323]
    assert column(["2024-01-31", "45322"]).values["v"] == [datetime(2024, 1, 31)] * 2


@pytest.mark.usefixtures("small_batches")
def test_an_early_word_yields_to_later_values(column):
    result = column(["tbd", *[""] * 5000, *range(100)])
    assert result.values["v"][-100:] == [*range(100)]
    assert "'tbd' on line 2" in result.messages
    assert column(["tbd", *[""] * 5000, *"abcde"]).values["v"][0] == "tbd"


@pytest.mark.usefixtures("small_batches")
def test_a_type_is_revised_after_rows_were_yielded(save):
    values = [f"{50 + n % 97 / 100}" for n in range(3000)]
    values[2000] = "900"
    lines = (f"{n % 7},{cell}\n" for n, cell in enumerate(["pending"] * 3000 + values))
    result = tamis.outliers(save("x,late\n" + "".join(lines)), top=1)
    assert result.indices[0] == 5000
    assert "'late' holds numbers" in str(result)
