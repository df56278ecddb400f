import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import random_pedigree, selfed_lines, tabular

from genomerit import progress
from genomerit.compute import descent
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError
from genomerit.tasks.options.pedigree import PedigreeOptions
from genomerit.tasks.reading.pedigrees import pedigree_from

FAMILY = {"1": ("", ""), "2": ("", ""), "3": ("1", "2"), "4": ("1", ""), "5": ("4", "3")}


def parents(pedigree):
    ids = np.append(pedigree.ids, "")
    return dict(zip(pedigree.ids, zip(ids[pedigree.sires], ids[pedigree.dams], strict=True), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, name="pedigree.txt", **options):
        (tmp_path / name).write_text(text)
        return pedigree_from(tmp_path / name, PedigreeOptions.parse(options))

    return read


@pytest.mark.parametrize(("size", "window"), [(1, 1), (9, 3), (120, 4), (400, 30), (400, 400)])
def test_relationships_are_those_of_the_tabular_method(size, window):
    pedigree = random_pedigree(size, seed=size, window=window)
    A, rng = tabular(pedigree), np.random.default_rng(1)
    rows, columns, vectors = rng.integers(0, size, 40), rng.integers(0, size, 70), rng.normal(size=(size, 3))
    assert_allclose(pedigree.inbreeding, A.diagonal() - 1, atol=1e-13)
    assert_allclose(pedigree.apply(vectors), A @ vectors, atol=1e-11)
    assert_allclose(pedigree.relationships(rows, columns), A[np.ix_(rows, columns)], atol=1e-13)
    assert_allclose(pedigree.inverse @ A, np.eye(size), atol=1e-10)
    assert_allclose(pedigree.log_determinant, np.linalg.slogdet(A)[1], atol=1e-9)


@pytest.mark.parametrize(
    "setting", [{"_ENTRIES_A_VISIT": 1e9}, {"_DEEP": 1e9, "_VISITS_A_MATE": 0}, {"_DEEP": 1e9, "_VISITS_A_MATE": 1e9}]
)
def test_every_way_to_inbreeding(monkeypatch, setting):
    """By a table, by searching the mates' ancestors, and by sweeping the sires'."""
    for name, value in {"_DEEP": 0, **setting}.items():
        monkeypatch.setattr(descent, name, value)
    for pedigree in (selfed_lines(20, 4, 4), *(random_pedigree(300, own, window=own) for own in (2, 5, 40, 300))):
        assert_allclose(pedigree.inbreeding, tabular(pedigree).diagonal() - 1, atol=1e-13)


def test_selfing_halves_heterozygosity():
    line = Pedigree(np.arange(60).astype(str), np.arange(60) - 1, np.arange(60) - 1)
    assert_allclose(line.inbreeding, 1 - 0.5 ** np.arange(60), atol=1e-14)
    assert np.isfinite(line.inverse.data).all()


def test_row_order_and_missing_parent_rows_do_not_matter():
    pedigree = random_pedigree(200, seed=2)
    rows = [(own, *both) for own, both in parents(pedigree).items() if any(both)]
    again = pedigree_from(pd.DataFrame(rows, columns=["id", "sire", "dam"]).sample(frac=1, random_state=1))
    again = again.including(pedigree.ids)
    places = again.positions(pedigree.ids)
    assert_allclose(again.relationships(places, places), tabular(pedigree), atol=1e-13)


@pytest.mark.parametrize(
    "text",
    [
        "1 0 0\n2 0 0\n3 1 2\n4 1 0\n5 4 3\n",
        "My herd,,\n1,,\n2,,\n3,1,2\n4,1,\n5,4,3\n",
        "# my herd\n5\t4\t3\n4\t1\t-7\n3\t1\t2\n",
        "Herd book;;\n\nDam ID;Animal;Sire ID\n3;5;4\nNA;4;1\n2;3;1\n",
        ",id,sire,dam\n0,3,1.0,2.0\n1,4,1.0,\n2,5,4.0,3.0\n",
        "name,reg,father,mother\nAda,3,1,2\nBo,4,1,unknown\nCy,5,4,3\n",
        "kalv far mor\n3 1 2\n4 1 0\n5 4 3\n",
        "F 3 1 2 20010101\nM 4 1 -2 20010102 US4 Bo\nM 5 4 3 20030101\n",
        "id,sire,dam\n3,0,0\n3,1,2\n4,1,0\n5,4,3\n5,4,3\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert parents(read(text)) == FAMILY


def test_fam_files_and_chosen_columns(read):
    assert parents(read("x 3 1 2 2 -9\nx 4 1 0 1 -9\nx 5 4 3 0 -9\n", "herd.fam")) == FAMILY
    assert parents(read("2 1 3\n0 1 4\n3 4 5\n", pedigree_columns="3,2,1")) == FAMILY
    assert parents(read("c b a\n2 1 3\n0 1 4\n3 4 5\n", pedigree_columns="a,b,c")) == FAMILY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,sire,dam\nx,a,0\na,b,0\nb,0,c\nc,a,0\n", r"'a' has the sire 'b' \(line 3\).*dam 'c' \(line 4\).*line 5"),
        ("id,sire,dam\na,a,0\n", r"'a' its own ancestor.*line 2"),
        ("id,sire,dam\na,b,c\nd,0,0\na,e,c\n", "sire 'b' on line 2 and 'e' on line 4"),
        ("id,sire,dam\n0,,\n1,0,\n", "line 2.*means an unknown parent"),
        ("id,sire,dam\n8.4E+14,1,2\n", "spreadsheet has rounded"),
        ("id,sire,weight\n1,2,3\n", "--pedigree-columns"),
        ("1 0 0\n2 1\n3 1 2\n", "line 2: there are 2 cells"),
        ("id,sire,dam\n1,#REF!,2\n", "line 2, column 'sire'.*spreadsheet's error"),
        ("", "pedigree.txt"),
    ],
)
def test_faults_are_reported_with_their_lines(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id,sire,dam\nc,a,b\nd,b,c\n", "both sire and dam: 'b'"),
        ("id,sire,dam,sex\na,,,F\nc,a,b,M\n", "females as sires: 'a'"),
        ("id,sire,dam,born\na,,,13/02/2020\nc,a,b,01/02/2020\n", "born before a parent: 'c'"),
        ("id,sire,dam,born\na,,,13 Feb 2020\nc,a,b,20200201\n", "born before a parent: 'c'"),
        ("id,sire,dam,born\na,,,43000\n", "'43000' were not used"),
        ("id,sire,dam\n007,,\nc,7,b\n", "'7' and '007'"),
        ("id,sire,dam\na,-1,-2\n", "--parent-groups codes"),
        ("id,sire,dam,born\na,,,2020-02-13\nc,a,a,2020\n", None),
    ],
)
def test_doubtful_parents_are_kept_with_a_warning(read, text, warning):
    with progress.journal(quiet=True) as journal:
        read(text)
    assert [warning in own for own in journal.warnings] == ([True] if warning else [])


def test_group_fractions(read):
    coded = read("1 -1 -2\n2 -1 0\n3 1 2\n4 3 -2\n", parent_groups="codes")
    assert coded.groups == ("-1", "-2")
    assert_allclose(coded.group_fractions(), [[0.5, 0.5], [0.5, 0], [0.5, 0.25], [0.25, 0.625]])
    assert_allclose(coded.group_values(np.array([2.0, 8])), coded.group_fractions() @ [2, 8])
    named = read("id,sire,dam\n1,G1,G2\n2,G1,0\n3,1,2\n4,3,G2\n", parent_groups="unlisted")
    assert_allclose(named.group_fractions(), coded.group_fractions())
    listed = read("id,sire,dam\n-2,0,0\n1,G1,-2\n", parent_groups="unlisted")
    assert set(listed.groups) == {"G1", "-2"}
    by_column = read("id,sire,dam,origin\na,,,x\nb,a,rowless,y\n", parent_groups="origin")
    assert_allclose(by_column.group_fractions(by_column.positions(["a", "b"])), [[1, 0], [0.5, 0.5]])


def test_saving_needs_no_pickle_and_damage_is_noticed(read, tmp_path):
    pedigree = read("id,sire,dam,sex,yob\n1,-1,-2,M,2001\n3,1,2,F,\n", parent_groups="codes")
    np.savez(tmp_path / "saved.npz", **pedigree.saved())
    again = Pedigree.from_saved(np.load(tmp_path / "saved.npz"))
    assert (parents(again), again.groups, list(again.sexes)) == (parents(pedigree), ("-1", "-2"), ["M", "", "F"])
    with pytest.raises(ValueError, match="out of range"):
        Pedigree.from_saved({**pedigree.saved(), "sires": np.array([2, -1, 0])})
