import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit import progress
from genomerit.tasks.reading.matrices import read_matrices

IDS = np.array(["007", "NA", "c"], object)
A = np.array([[1, 0, 0.5], [0, 1, 0.25], [0.5, 0.25, 1.125]])
PAIRS = "007,007,1\nNA,NA,1\nc,007,0.5\nc,NA,0.25\nc,c,1.125\n"


def read(source, ids=IDS):
    (own,) = read_matrices(source)
    return own.term(ids)


def frame(values, ids=IDS):
    return pd.DataFrame(values, ids, ids)


@pytest.fixture(scope="module")
def built(herd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrices") / "out"
    return gm.relationship(herd.genotypes, "additive,dominance", to="gcta", out=folder), folder


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "id1,id2,value\n" + PAIRS + "007,c,0.5\n\n",
        "Relationships\n\nfirst;second;a\n" + PAIRS.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        PAIRS.replace(",", "  "),
        "id,007,NA,c\n007,1,0,0.5\nNA,0,1,0.25\nc,0.5,0.25,1.125\n",
        "id,c,007,NA\n007,0.5,1,0\nNA,0.25,0,1\nc,1.125,0.5,0.25\n",
        '"007" "NA" "c"\n"007" 1 0 0.5\n"NA" 0 1 0.25\n"c" 0.5 0.25 1.125\n',
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.csv.gz"])
def test_tables_and_pairs_are_matched_by_id_and_left_unscaled(tmp_path, text, name):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert (read(tmp_path / name, IDS[::-1]).dense() == A[::-1, ::-1]).all()


def test_ids_that_look_like_numbers_stay_as_typed(tmp_path):
    (tmp_path / "a.txt").write_text("007 007 1\n7 7 2\n7 007 0.5\n")
    assert read(tmp_path / "a.txt", np.array(["7", "007"])).dense().tolist() == [[2, 0.5], [0.5, 1]]


def test_a_square_table_of_two_is_not_taken_for_pairs(tmp_path):
    (tmp_path / "a.csv").write_text("id,1,2\n1,1,0.5\n2,0.5,1\n")
    assert read(tmp_path / "a.csv", np.array(["1", "2"])).dense().tolist() == [[1, 0.5], [0.5, 1]]


@pytest.mark.parametrize("name", ["additive.npy", "additive.grm.bin", "additive.grm.id", "additive"])
def test_our_own_files_come_back(built, name):
    result, folder = built
    term = read(f"g={folder / name}", result.ids[5::2])
    assert (term.name, term.heritable) == ("g", True)
    assert_allclose(term.dense(), result["additive"][5::2, 5::2], atol=1e-6)


def test_dominance_is_not_inherited_and_several_matrices_are_refused(built, herd):
    result, folder = built
    for source in (gm.relationship(herd.genotypes, "dominance"), folder / "dominance.npy"):
        term = read(source, result.ids)
        assert not term.heritable
        assert (term.dense() == result["dominance"]).all()
    for source in (folder, result):
        with pytest.raises(gm.InputError, match="'additive', 'dominance'"):
            read(source)


def test_a_frame_is_matched_by_both_its_labels_and_is_not_changed():
    given = frame(A)[IDS[::-1]]
    assert (read(given).dense() == A).all()
    assert given.equals(frame(A)[IDS[::-1]])


def test_rounding_of_a_singular_matrix_is_allowed_but_thresholding_is_not(built):
    result, _ = built
    assert np.linalg.eigvalsh(result["additive"].round(3))[0] < -1e-3
    assert (
        read(frame(result["additive"].round(3), result.ids), result.ids).dense() == result["additive"].round(3)
    ).all()
    with pytest.raises(gm.InputError, match="an eigenvalue below"):
        read(frame(np.where(result["additive"] < 0.05, 0, result["additive"]), result.ids), result.ids)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (frame(np.tril(A)), "not a symmetric matrix"),
        (frame(np.where(A, A, np.nan)), "not a symmetric matrix"),
        (frame(2 - A), "'007' and 'NA' have 2"),
        (frame(1 - np.eye(3)), "diagonal .* must be positive"),
        (frame(A, ["7", "NA", "c"]), "lacks 1 of the model's 3 individuals: '007'"),
        (frame(A, ["c", "NA", "c"]), "more than one individual called 'c'"),
        (frame(A).reset_index(), "must hold the same IDs"),
        (A, "a DataFrame with IDs"),
        ([frame(A), frame(A)], "'matrix' belongs to another"),
        ({"a:b": frame(A)}, "cannot be called"),
    ],
)
def test_bad_matrices_are_refused_with_the_cause(source, complaint):
    with pytest.raises(gm.InputError, match=complaint):
        read(source)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (PAIRS + "007,c,0.4\n", r"line 3.*not symmetric"),
        ("NA,007,#DIV/0!\n" + PAIRS, r"line 1.*not a number"),
        (PAIRS + "d,c,0.1\n", "no line that relates 'd' to itself"),
        (PAIRS + "NA,007,x\n", r"line 6.*not a number"),
        (PAIRS + "NA,007\n", r"line 6.*not a number"),
        (PAIRS + ",007,0\n", r"line 6.*is empty"),
        (PAIRS.replace("NA,NA,1", "NA,NA,1,5"), "two IDs and a value"),
        ("id,a,b,c\na,1,,\nb,0,1,\nc,0,0,1\n", "not a symmetric matrix"),
        ("nothing\n", "holds no matrix"),
    ],
)
def test_bad_pairs_are_refused_with_their_line(tmp_path, text, complaint):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(gm.InputError, match=complaint):
        read(tmp_path / "a.txt")


def test_a_file_named_like_an_inverse_gets_a_warning(tmp_path):
    (tmp_path / "Ainv.csv").write_text(PAIRS)
    with progress.journal(quiet=True) as journal:
        read(tmp_path / "Ainv.csv")
    assert "named like an inverse" in journal.warnings[0]
