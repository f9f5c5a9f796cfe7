import csv
import datetime
import gzip
import io
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from mlejax.cli.files.data_file import DataFile
from mlejax.errors import DataError

nan = np.nan
CLEAN = "time,dose,sex\n306,1.5,male\n455,2.25,female\n1010,-3,male\n"
TABLE = {"time": [306, 455, 1010], "dose": [1.5, 2.25, -3.0], "sex": ["male", "female", "male"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [list(TABLE), *map(list, zip(*TABLE.values(), strict=True))]


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "data [1]*"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return DataFile.read(str(path), **options)

    return read


def everything(file):
    return {name: file.values(name) for name in file.columns}


def assert_holds(file, expected):
    for name, wanted in expected.items():
        values = file.values(name)
        is_text = any(isinstance(value, str) for value in wanted)
        np.testing.assert_array_equal(values, np.array(wanted, object if is_text else None), strict=True)


def workbook(**sheets):
    import openpyxl

    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def edited(book, old, new):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as source, zipfile.ZipFile(saved, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return saved.getvalue()


def parquet(**columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    saved = io.BytesIO()
    pq.write_table(pa.table(columns), saved)
    return saved.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Lung cancer\n" + CLEAN,
    "title with delimiters": "Lung cancer; survival, by sex, by dose, by age\n\n" + CLEAN,
    "padded title": "Lung cancer;;\n;;\n" + EUROPEAN,
    "details of an export": "Source,Mayo\nExported,2024-01-05\n\n" + CLEAN,
    "groups above names": "Outcome,Covariates,\n" + CLEAN,
    "comments": "# from 1994, version 2\n# checked\n" + CLEAN,
    "numpy header with commas": "# " + CLEAN,
    "excel's sep": "sep=;\n" + EUROPEAN,
    "names": " TIME , Do se,Sex \n" + BODY,
    "spaces": CLEAN.replace(",", ", "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "write.csv": '"","time","dose","sex"\n"1",306,1.5,"male"\n"2",455,2.25,"female"\n"3",1010,-3,"male"\n',
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    assert_holds(read(FORMS[form]), TABLE)


@pytest.mark.parametrize(
    "text",
    [
        "  time  dose  sex\n   306   1.5  male\n   455  2.25  female \n  1010    -3  male\n",
        "# " + CLEAN.replace(",", " "),
        '"time" "dose" "sex"\n"1" 306 1.5 "male"\n"2" 455 2.25 "female"\n"3" 1010 -3 "male"\n',
    ],
)
def test_columns_between_spaces_need_the_option(read, text):
    with pytest.raises(DataError, match="--delimiter, such as space"):
        read(text).values("time")
    assert_holds(read(text, delimiter="space"), TABLE)


def test_names_that_are_numbers_need_the_option(read):
    with pytest.raises(DataError, match="--header"):
        read("site,2019\nA,1\nB,2\n").values("2019")
    assert_holds(read("site,2019\nA,1\nB,2\n", header=True), {"2019": [1, 2]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("79\n54\n74\n", {"x": [79, 54, 74]}),
        ("5", {"x": [5]}),
        ("\ufeff-1e-3\r\n\r\n.5\r\n", {"x": [-0.001, 0.5]}),
        ("NA\n1\n", {"x": [nan, 1]}),
        ("# a geyser\n# waiting\n1\n2\n", {"waiting": [1, 2]}),
        ("waiting time\n1\n2\n", {"waiting time": [1, 2]}),
        ("Old Faithful\n\nwaiting\n1\n2\n", {"waiting": [1, 2]}),
        ("Old Faithful, 1990\n\nwaiting\n1\n2\n3\n", {"waiting": [1, 2, 3]}),
        ("waiting\n3,5\n4,25\n", {"waiting": [3.5, 4.25]}),
        ("waiting\n3\nNA\n4,25\n", {"waiting": [3, nan, 4.25]}),
        ("a,b\n3,5\n4,25\n", {"a": [3, 4], "b": [5, 25]}),
        ("1.5,2\n3.5,4\n", {"column1": [1.5, 3.5], "column2": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("a,1\nb,2\na,3\n", {"column1": ["a", "b", "a"], "column2": [1, 2, 3]}),
        ("time, s;mass, kg\n1,5;2,5\n", {"time, s": [1.5], "mass, kg": [2.5]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("x\n3.600\n1.800\n", {"x": [3.6, 1.8]}),
        ("a;b\n1,234;2,5\n", {"a": [1.234], "b": [2.5]}),
        ("a;b\n1.234,56;1\n7;2\n", {"a": [1234.56, 7]}),
        ("x\n1.234,56\n7,5\n", {"x": [1234.56, 7.5]}),
        ('a,b\n"1,234.5",1\n"2,000",2\n', {"a": [1234.5, 2000]}),
        ("a;b\n1\u00a0234,5;1'000\n\u22122;3\n", {"a": [1234.5, -2], "b": [1000, 3]}),
        ("a,b\n#N/A,1\nN/A,2\n,3\nnull,4\nNaN,5\n.,6\n2,0\n", {"a": [*[nan] * 6, 2]}),
        ("g,x\nNone,1\nNA,2\n,3\nMild,4\n", {"g": ["None", None, None, "Mild"]}),
        ("g,x\nA,\nB,2\n", {"g": ["A", "B"], "x": [nan, 2]}),
        ('x\n1\n""\n\n2\n', {"x": [1, nan, 2]}),
        ('Geyser\n""\nwaiting\n""\n1\n', {"waiting": [nan, 1]}),
        ("#,x\n1,5\n2,6\n", {"#": [1, 2], "x": [5, 6]}),
        ("g,x\nAA,1\nAa,2\n", {"g": ["AA", "Aa"]}),
        ("a;b\n1,234;2.5\n1,5;1\n", {"a": [1.234, 1.5]}),
        ('a,b\n"1,234",2.5\n"1,234,567",1\n', {"a": [1234, 1234567]}),
        ("Na,K\n1,2\n", {"Na": [1], "K": [2]}),
        ("a,b\nTRUE,true\nFALSE,NA\n", {"a": [True, False], "b": [1, nan]}),
        ("a,b\n007,9007199254740993\n010,1\n", {"a": [7, 10], "b": [9007199254740993, 1]}),
        ("a,b\n1e2,inf\n12.0,1e999\n", {"a": [100, 12], "b": [np.inf, np.inf]}),
        ("day,x\n2020-01-02,1\n1/2/2020,2\n", {"day": ["2020-01-02", "1/2/2020"]}),
        ('a,b\n"one\ntwo, three",1\n"5"" tall",2\n', {"a": ["one\ntwo, three", '5" tall'], "b": [1, 2]}),
        ("a,b\n'tis,1\n#2,2\nsons',3\n", {"a": ["'tis", "#2", "sons'"], "b": [1, 2, 3]}),
        ("g,x\ne\u0301,1\n\u00e9,2\n", {"g": ["\u00e9", "\u00e9"]}),
        ("g,x\ntotal,1\nhdl,2\ntotal,4\n", {"x": [1, 2, 4]}),
    ],
)
def test_values(read, text, expected):
    assert_holds(read(text), expected)


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("3,5\n4,25\n", "line 1, '3,5'.*--decimal ','", {"decimal": ","}, {"x": [3.5, 4.25]}),
        ("3,5\n4,25\n", "--delimiter ','", {"delimiter": ","}, {"column1": [3, 4], "column2": [5, 25]}),
        ("weight, kg\n3,5\n4,25\n", "line 2", {"decimal": ","}, {"weight, kg": [3.5, 4.25]}),
        ("1,200\n3,400\n", "--delimiter none", {"delimiter": "none", "decimal": "."}, {"x": [1200, 3400]}),
        ("x\n980\n1,234\n", "'x'.*'1,234' in line 3", {"decimal": "."}, {"x": [980, 1234]}),
        ("x\n980\n1.234\n", "'x'.*'1.234' in line 3", {"decimal": ","}, {"x": [980, 1234]}),
        ("a;b\n1.234;1\n", "'a'.*line 2.*--decimal", {"decimal": "."}, {"a": [1.234]}),
        ("a;b\n1,234;1\n", "'a'.*line 2.*--decimal", {"decimal": ","}, {"a": [1.234]}),
        ("a;b\n1.234;1,5\n", "'a'.*line 2.*--decimal", {"decimal": ","}, {"a": [1234], "b": [1.5]}),
        ("a;b\n1.234;1\n2,5;2\n", "'1.234' in line 2", {"decimal": ","}, {"a": [1234, 2.5]}),
        ("Geyser\nwaiting\n1\n2\n", "Line 2.*--skip 1", {"skip": 1}, {"waiting": [1, 2]}),
        ("Rows,2\n\na,b\n1,2\n3,4\n", "Line 3.*--skip 2", {"skip": 2}, {"a": [1, 3]}),
        ("Geyser\n1.5,2\n3.5,4\n", "Line 1.*--skip 1", {"skip": 1}, {"column2": [2, 4]}),
        ("0\n1.5\n2.5\n", "Line 1.*--no-header", {"header": False}, {"x": [0, 1.5, 2.5]}),
        ("a,b\nr1,1,2\nr2,3,4\n", "row names.*--header", {"header": True}, {"a": [1, 3], "b": [2, 4]}),
        ("g,x\né,1\n".encode("cp1252"), "Line 2.*--encoding", {"encoding": "cp1252"}, {"g": ["é"]}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}, TABLE),
    ],
)
def test_an_option_settles_what_is_ambiguous(read, text, message, options, expected):
    with pytest.raises(DataError, match=message):
        everything(read(text))
    assert_holds(read(text, **options), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n,,\n", "empty"),
        ("a,b\n", "no rows of data"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not UTF-8 text"),
        (b"abc\0\0\1", "binary"),
        (b"PK\3\4 broken", "damaged"),
        (b"PAR1\0 broken", "damaged"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "ended"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n", "Line 4.* has 3 cells"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3.* has 2 cells"),
        ("a,b,c\n1,2\n3,4\n", "Line 2.* has 2 cells"),
        ("id,x\n1,3,5\n2,4,25\n", "one cell fewer"),
        (CLEAN + "Source: Mayo Clinic\n", "Line 5, 'Source: Mayo Clinic'"),
        (CLEAN + "Source: Mayo Clinic,,\n", "'time'.*'Source: Mayo Clinic' in line 5"),
        ("g,x\na,1\nb,5\n\nSD,2.8\nN,2\n", "Line 5.*summary"),
        ("g,x\na,1\nb,5\nMean weight,3\n" + "".join(f"q{k},1\n" for k in range(6)), "Line 4.*summary"),
        ("g,x\na,1\nb,5\nTotal,6\n", "Line 4.*summary"),
        ("x\n1\n2\n3\n4\n5\n6.5\n\n21.5\n", "Line 9.*sum of column 'x'"),
        (CLEAN + CLEAN, "Line 5.*repeats the header"),
        (CLEAN + "\na,b,c\n1,2,x\n", "Line 6.*words where numbers follow"),
        (HEADER + "\ndays,mg,\n" + BODY, "'time'.*'days' in line 2"),
        ("a,b\nkg,m\n1,2\n", "Line 2.*units"),
        ("<5\n7\n8\n", "Line 1.*header or data"),
        ("?\n7\n8\n", "Line 1.*header or data"),
        ("x\n<5\n7\n8\n", "'<5' in line 2"),
        ("x\n1\n\n12 kg\n3\n", "'12 kg' in line 4"),
        ("x\n1\n1_2\n3\n", "'1_2' in line 3"),
        ("x\n1\n#DIV/0!\n3\n", "'#DIV/0!' in line 3"),
        ("x\n5%\n7%\n", "'5%' in line 2"),
        ("x\n999\n1 234\n2 345\n", "'1 234' in line 3"),
        ("a;b\n1.5;1\n2,5;2\n", "two decimal marks: '1.5' in line 2, and '2,5' in line 3"),
        ("x\n1\n\x1b[2J\n3\n", r"'\\x1b\[2J' in line 3"),
        ('a,b\n1,"x\n2,y\n', "Line 2 has a quote"),
        ('a,b\n1,"\n2,y\n3,"\n4,z\n', "Line 2 opens a quote"),
        ('a,b\n1,"\n2,"\n3,z\n', "Line 2 opens a quote"),
        ("A,\nB,2\nA,3\n", "Line 1.*header or data"),
        ("Title,,\n2018,2019,2020\n1,2,3\n", "Line 1.*--skip 1"),
        ("a,b,a\n1,2,3\n", "Columns 1 and 3 have the same name"),
        ("g,x\nMale,1\nmale,2\nmale,3\n", "'Male' in line 2"),
    ],
)
def test_refusals_name_their_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        everything(read(text))


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"decimal": ";"}, {"skip": -1}, {"skip": 9}, {"encoding": "zip"}, {"sheet": "a"}],
)
def test_bad_options_are_named(read, options):
    with pytest.raises(DataError, match=f"--{next(iter(options))}"):
        read(CLEAN, **options)


def test_a_path_is_only_a_path(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    with pytest.raises(DataError, match="folder"):
        DataFile.read(str(tmp_path))
    with pytest.raises(DataError, match="No such file"):
        DataFile.read(str(tmp_path / "*.csv"))


def test_standard_input(monkeypatch):
    for contents in EUROPEAN.encode(), workbook(data=ROWS), parquet(**TABLE):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
        file = DataFile.read("-")
        assert file.name == "standard input"
        assert_holds(file, TABLE)


def test_only_the_columns_asked_for_can_fail(read):
    file = read("a,b,b,c,g\n1,2,3,4,u\n2,2,3,?,v\n4,2,3,5,u\n")
    assert_holds(file, {"a": [1, 2, 4], "g": ["u", "v", "u"]})
    with pytest.raises(DataError, match="'g' holds 'u' in line 2"):
        file.values("g", as_numbers=True)


def test_a_tsv_is_divided_by_its_tabs(tmp_path, read):
    text = "name\tw\tdied\nSmith, John, Jr, MD\t2.5\tyes\nLee, Ann, Dr, MD\t3.5\tno\n"
    (tmp_path / "a.tsv").write_text(text)
    file = DataFile.read(str(tmp_path / "a.tsv"))
    assert_holds(file, {"w": [2.5, 3.5], "died": ["yes", "no"]})
    assert file.values("died", as_numbers=True).tolist() == [1, 0]
    with pytest.raises(DataError, match="--delimiter"):
        read(text).values("w")


def test_names(read):
    file = read(" Waiting Time ,dose,DOSE\n1,2,3\n")
    assert file.columns == ("Waiting Time", "dose", "DOSE")
    assert [file.find(name) for name in ("waiting_time", "DOSE", "other")] == ["Waiting Time", "DOSE", None]
    with pytest.raises(DataError, match="'dose' and 'DOSE'"):
        file.find("Dose")


def test_places_are_true_lines(read):
    text = 'sep=;\r\nTitle\r\n\r\na;b\r\n"x\r\ny";1\r\n;\r\n\r\nz;2\r\nw;3'
    assert read(text).places([0, 2, 1]) == ["line 5", "line 10", "line 9"]
    assert read(text, skip=3).places([0]) == ["line 5"]


def test_a_fault_far_down_is_found(read):
    with pytest.raises(DataError, match=r"Line 3002.*3 cells"):
        read("a,b\n" + "1,2\n" * 3000 + "1,2,3\n")


def test_a_sheet_with_a_title_and_margins(read):
    rows = [[None, "Lung cancer"], [], *([None, *row] for row in ROWS)]
    rows.insert(4, [])
    file = read(workbook(empty=[], notes=[["read me"]], data=rows))
    assert_holds(file, TABLE)
    assert file.places([0, 1]) == ["row 4", "row 6"]


def test_several_sheets(read):
    book = workbook(Notes=[["version", 2]], Data=ROWS)
    with pytest.raises(DataError, match=r"'Notes' and 'Data'.*--sheet"):
        read(book)
    with pytest.raises(DataError, match="Did you mean 'Data'"):
        read(book, sheet="date")
    assert_holds(read(book, sheet="data"), TABLE)


def test_cells_of_a_sheet(read):
    day = datetime.date(2020, 1, 2)
    book = workbook(data=[list("abcde"), [1.234, " 7", True, day, "#N/A"], ["2,5", 980, False, day, 1]])
    expected = {"a": [1.234, 2.5], "b": [7, 980], "c": [True, False], "d": ["2020-01-02"] * 2, "e": [nan, 1]}
    assert_holds(read(book), expected)
    assert_holds(read(book, decimal=","), expected)
    assert_holds(read(workbook(data=[[79], [54]])), {"x": [79, 54]})
    with pytest.raises(DataError, match="'#DIV/0!' in row 3"):
        read(workbook(data=[["x"], [1], ["#DIV/0!"], [2]])).values("x")


def test_formulas_need_their_values(read):
    book = workbook(data=[["x"], [1], [5], ["=1+1"]])
    assert_holds(read(edited(book, b"</f><v />", b"</f><v>2</v>")), {"x": [1, 5, 2]})
    for unsaved in book, edited(book, b"</f><v />", b"</f><v>0</v>"):  # XlsxWriter leaves 0
        with pytest.raises(DataError, match="formula with no value in row 4"):
            read(unsaved).values("x")


def test_parquet_types(read):
    import pyarrow as pa

    file = read(
        parquet(
            nested=[{"p": [1]}, {"p": [2]}],
            price=[Decimal("0.10"), Decimal("12345.67")],
            group=pa.array(["NA", None]).dictionary_encode(),
            n=pa.array([1, 2], pa.uint8()),
            N=[3, None],
            flag=[True, False],
            day=[datetime.date(2020, 1, 2)] * 2,
            code=["01", "2.5"],
        )
    )
    assert_holds(file, {"price": [0.1, 12345.67], "group": ["NA", None], "n": [1, 2], "N": [3, nan]})
    assert_holds(file, {"flag": [True, False], "day": ["2020-01-02"] * 2, "code": ["01", "2.5"]})
    assert file.values("code", as_numbers=True).tolist() == [1, 2.5]
    with pytest.raises(DataError, match="'2020-01-02' in row 1"):
        file.values("day", as_numbers=True)
    with pytest.raises(DataError, match="struct"):
        file.values("nested")


def random_table(rng):
    n, words = rng.integers(3, 30), ["a b", "c,d", "e;f", 'g"h', "i\nj", "k"]
    kinds = [
        lambda: rng.integers(-50, 2000, n).tolist(),
        lambda: (rng.normal(size=n) * 10.0 ** rng.integers(-8, 8)).tolist(),
        lambda: (rng.integers(0, 500, n) + 0.25).tolist(),
        lambda: rng.choice(words, n).tolist(),
    ]
    return {f"v{at}": kinds[rng.integers(4 if at else 3)]() for at in range(rng.integers(1, 5))}


def random_form(rng, table):
    delimiter, mark = [",.", ";.", ";,", "\t.", "\t,"][rng.integers(5)]
    rows = [list(table), *zip(*table.values(), strict=True)]
    rows = [[repr(x).replace(".", mark) if isinstance(x, float) else x for x in row] for row in rows]
    rows.insert(rng.integers(2, len(rows)), [])
    text = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([["Results of the trial"], []] * rng.integers(2) + rows)
    return text.getvalue()


@pytest.mark.parametrize("count", [25, pytest.param(400, marks=pytest.mark.thorough)])
def test_random_tables_come_back_exactly(read, count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        table = random_table(rng)
        file = read(random_form(rng, table))
        assert file.columns == tuple(table), seed
        assert_holds(file, table)


@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.thorough)])
def test_a_damaged_cell_never_costs_a_row(read, count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        rows = (rng.integers(1, 99, (6, rng.integers(1, 4))) + 0.5).astype(str).astype(object)
        rows[rng.integers(6), rng.integers(rows.shape[1])] = rng.choice(
            ["?", "NA", "<1", "1,2,3", '"', "1 m"]
        )
        header = [",".join("abc"[: rows.shape[1]])] * rng.integers(2)
        try:
            file = read("\n".join(header + [",".join(row) for row in rows]))
            lengths = {len(file.values(name, as_numbers=True)) for name in file.columns}
        except DataError:
            continue
        assert lengths == {6}, seed


@pytest.mark.thorough
def test_reading_does_not_import_pandas(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, data in zip(paths, [EUROPEAN.encode(), workbook(data=ROWS), parquet(**TABLE)], strict=True):
        path.write_bytes(data)
    script = (
        "import sys; from mlejax.cli.files.data_file import DataFile\n"
        "for file in map(DataFile.read, sys.argv[1:]): list(map(file.values, file.columns))\n"
        "sys.exit('pandas' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, *paths], cwd=Path(__file__).parents[1]).returncode == 0
    )
