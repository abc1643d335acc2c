import numpy as np
import pytest

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.table import read_columns


def read(tmp_path, content, **settings):
    (tmp_path / "a.csv").write_bytes(content)
    return read_columns(tmp_path / "a.csv", ["Frame #", "Head_X"], **settings)


@pytest.mark.parametrize(
    "content",
    [
        b"Frame #,Note,Head_X\n1,a.b,0.5\n2,,-1.25e1",
        b"\xef\xbb\xbfFrame #;Note;Head_X\r\n1;a.b;0,5\r\n2;;-12,5\r\n",
        b"HEAD X\tframe\r0.5\t1\r-12.5\t2\r",
        b'"Frame #","Note","Head_X"\n"1","a, b","0,5"\n"2","","-12,5"\n',
        b"M\xe4rz, frame by frame\n\nFrame #, Head_X,,\n,,,\n1, 0.5 ,,\n \n2, -12.5\n\n",
    ],
)
def test_ways_of_saving_one_table(tmp_path, content):
    assert read(tmp_path, content).tolist() == [[1, 0.5], [2, -12.5]]


def test_gaps(tmp_path):
    values = read(tmp_path, b"Frame;Head_X\n1;\n2;NaN\n;0,5\n", gaps=True)
    np.testing.assert_array_equal(values, [[1, np.nan], [2, np.nan], [np.nan, 0.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Frame,Head_Y\n1,2\n", "no column 'Head_X'$"),
        ("Frame,Head_X\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"Frame,Head_X,head x\n1,2,3\n", "two columns"),
        (b"Frame,Head_X\n", "no rows"),
        (b"Frame,Head_X\n1,0,5\n", "line 2 has 3 cells"),
        (b"Title\nFrame,Head_X\n1,2\n2", "line 4 has 1 cells"),
        (b"Frame,Head_X\n1,\n", "line 2 has '' under 'Head_X'"),
        (b"Frame,Head_X\n1,inf\n", "line 2 has 'inf'"),
        (b"Frame,Head_X\n1,2\nTotal,2\n", "line 3 has 'Total' under 'Frame #'"),
        (b"Frame;Head_X\n999;0,5\n1.000;1\n", "point on line 3 and a comma on line 2"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"a\.csv: .*{message}"):
        read(tmp_path, content)
