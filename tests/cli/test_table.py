"""A printed table shows every value whole, and as text."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from hedgerow.cli.table import print_table


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (uuid.UUID(int=10).bytes, pa.uuid(), "00000000-0000-0000-0000-00000000000a"),
        (Decimal("1e-8"), pa.decimal128(10, 8), "0.00000001"),
        (Decimal(10**37 + 1), pa.decimal128(38, 0), str(10**37 + 1)),
        (b"ab\xff\x00", pa.binary(), r"ab\xff\x00"),
        (1, pa.timestamp("ns"), "1970-01-01 00:00:00.000000001"),
        (1, pa.timestamp("s", "UTC"), "1970-01-01 00:00:01Z"),
        (1, pa.time64("ns"), "00:00:00.000000001"),
        (1, pa.date32(), "1970-01-02"),
        (90, pa.duration("ms"), "90 ms"),
        ("日本", pa.dictionary(pa.int8(), pa.string()), "日本"),
    ],
    ids=str,
)
def test_table_shows_each_type_in_its_usual_text(value, kind, text, capsys):
    print_table(pa.table({"value": pa.array([value, None], kind)}))
    assert capsys.readouterr().out == f"value\n{text}\n\n"


def test_columns_line_up_even_after_wide_characters(capsys):
    print_table(pa.table({"item": ["日本", "abcdef", None], "rank": [1, None, 3]}))
    assert capsys.readouterr().out.splitlines() == ["item    rank", "日本    1", "abcdef", "        3"]


@pytest.mark.parametrize("terminal", ["xterm", "dumb"])
def test_no_value_is_cut_wrapped_or_read_as_markup(terminal, capsys, monkeypatch):
    monkeypatch.setenv("TERM", terminal)
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[bold]name[/bold]"
    value = "[red]:smile:[/] https://example.com " + "many words " * 500 + "end"
    print_table(pa.table({name: [value], "next": ["\x1b[2J\n"]}))
    assert capsys.readouterr().out == f"{name.ljust(len(value))}  next\n{value}  \\x1b[2J\\n\n"
