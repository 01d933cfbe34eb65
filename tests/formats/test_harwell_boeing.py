import numpy as np
import pytest
from scipy import sparse
from scipy.io import hb_write

from graphsvd import InputError, read


def create_text(matrix_type, values, pointers=" 1 3 4", rows="122", right_hand_side=False):
    """A 2 × 2 matrix that lists the entries (1, 1), (2, 1) and (2, 2), with fields that are not separated."""
    lines = [
        f"{'a title':72}KEY",
        "".join(f"{count:14}" for count in (9, 1, 1, len(values), int(right_hand_side))),
        f"{matrix_type:14}{2:14}{2:14}{3:14}{0:14}",
        f"{'(3I2)':16}{'(3I1)':16}{'(1P,2D8.1)' * bool(values)}",
        *[f"{'F':14}{1:14}"] * right_hand_side,
        pointers,
        rows,
        *values,
        *[" 9.0D+00 9.0D+00"] * right_hand_side,
    ]
    return "\n".join(lines) + "\n"


REAL_VALUES = ["-1.0D+00-2.5D+01", " 4.0-100"]


def test_file_from_scipy(tmp_path):
    A = sparse.random_array((40, 30), density=0.2, format="csc", rng=0)
    A.data -= 0.5
    hb_write(tmp_path / "a", A)
    np.testing.assert_array_equal(read(tmp_path / "a").matrix.toarray(), A.toarray())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (create_text("RUA", REAL_VALUES), [[-1, 0], [-25, 4e-100]]),
        (create_text("rsa", REAL_VALUES, right_hand_side=True), [[-1, -25], [-25, 4e-100]]),
        (create_text("PSA", []).replace("\n", "\r\n"), [[1, 1], [1, 1]]),
        (create_text("CHA", ["1 0", "2 3", "4 0"]), [[1, 2 - 3j], [2 + 3j, 4]]),
        (create_text("IZA", ["0 7", "0"]), [[0, -7], [7, 0]]),
    ],
)
def test_fields_symmetries_and_fortran_numbers(saved, text, expected):
    assert read(saved(text, "a")).matrix.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (create_text("RSE", REAL_VALUES), "unassembled"),
        (create_text("RUA", REAL_VALUES[:1]), "has 2 values, not 3"),
        (create_text("RUA", REAL_VALUES, pointers=" 1 5 4"), "column pointers"),
        (create_text("RUA", REAL_VALUES, rows="132"), "entry 2: the row index 3"),
        (create_text("RSA", REAL_VALUES, rows="121"), "one triangle"),
        ("1 2 3\n", "four header lines"),
    ],
)
def test_invalid_files_are_rejected(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "a.rua"))
