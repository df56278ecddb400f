import json
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import outside
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pages import Page

import genomerit as gm
from genomerit.report import fit as fit_report
from genomerit.report import genome_figures

HOSTILE = "<script>alert(1)</script>&\"'$\\bad{$ {{7*7}} 牛\x01"


def saved(results, place):
    results.save(place)
    assert not [own for own in json.loads((place / "summary.json").read_text("utf-8"))["warnings"] if "be made" in own]
    return Page(place / "report.html")


def test_the_page_shows_the_numbers_of_the_tables(gblup, tmp_path):
    page = saved(gblup, tmp_path)
    best = gblup.breeding_values.query("records == 0").nlargest(10, "breeding_value")
    assert page.column("Highest candidates", "Individual") == best["id"].tolist()
    assert_allclose(page.numbers("Highest candidates", "Breeding value"), best["breeding_value"], rtol=0.005)
    assert_allclose(page.numbers("Highest candidates", "Reliability"), best["reliability"], atol=0.005)
    assert page.column("Lowest candidates", "Rank")[0] == "60"
    assert page.column("Heritabilities", "Term") == gblup.variances["term"].tolist()
    for part, name in enumerate(["heritability", "heritability_se"]):
        assert_allclose(page.numbers("Heritabilities", "Heritability (share)", part), gblup.variances[name], atol=5e-4)
    assert page.tables["Traits"][1][:4] == ["trait1", "240", "240", "60"]
    assert ["records", "trait1", "no value", "60"] in [row[:4] for row in page.tables["Left out"]]
    assert list(page.figures) == list(gblup.figures()) == ["estimates", "manhattan", "chromosomes"]
    assert all(own.startswith(("data:", "#")) for own in page.addresses)


def test_an_unconverged_fit_says_so_first_and_shows_its_priors_and_chains(bayes, tmp_path):
    page = saved(bayes, tmp_path)
    assert page.trust == "unsound"
    assert page.text.index("Do not select") < page.text.index("Heritability")
    own = bayes.variances.query("trait == 'trait2' and term != 'genetic'")
    assert_allclose(page.numbers("Heritabilities", "Prior median"), own["prior_median"], rtol=0.005)
    assert sum(text.startswith("Effect of snp") for text in page.figures["chains"]) == 3


def test_a_trait_without_signal_is_doubted_and_one_with_it_is_not(simulated, tmp_path):
    records = simulated.phenotypes.assign(noise=np.random.default_rng(0).normal(size=300))
    sound, doubted = (
        saved(gm.fit(simulated.genotypes, records, trait=name), tmp_path / name) for name in ("trait1", "noise")
    )
    assert (sound.trust, doubted.trust) == ("sound", "caution")
    assert "within two standard errors of zero" in doubted.text


def test_a_loaded_fit_gives_the_same_page_and_needs_no_table(bayes, tmp_path):
    first = saved(bayes, tmp_path / "fit")
    gm.load(tmp_path / "fit").write_report(tmp_path / "again.html")
    again = Page(tmp_path / "again.html")
    assert (again.text, again.figures) == (first.text, first.figures)
    for name in ("markers.csv", "variances.csv", "breeding_values.csv", "trace.csv", "summary.json"):
        (tmp_path / "fit" / name).unlink()
        assert "manhattan" not in gm.load(tmp_path / "fit").figures()


@pytest.mark.parametrize(
    "model",
    [
        {"reliabilities": False},
        {"terms": "dominance", "variances": "dominance=1,residual=1"},
        {"method": "bayes-ridge", "chains": 1, "burn_in": 0, "samples": 30, "thin": 3},
    ],
)
def test_it_needs_no_map_reliabilities_errors_or_second_chain(simulated, model, tmp_path):
    bare = gm.Genotypes.from_array(simulated.genotypes.dosages(), simulated.genotypes.ids)
    page = saved(gm.fit(bare, simulated.phenotypes, trait="trait1", **model), tmp_path)
    assert "Order in the file (there is no map)" in page.figures["manhattan"]
    assert "chromosomes" not in page.figures
    assert not re.search(r"\b(nan|None|NA)\b", page.text)


def test_validation_ranks_its_models(simulated, tmp_path):
    folds = {"terms": ["additive", "additive,dominance"], "folds": 3, "repeats": 1}
    results = gm.validate(simulated.genotypes, simulated.phenotypes, trait="trait1", **folds)
    page = saved(results, tmp_path)
    assert results.summary["traits"]["trait1"]["verdict"] in page.text
    assert page.column("Models, best first", "Model") == results.accuracy["model"].tolist()
    assert_allclose(page.numbers("Models, best first", "Accuracy"), results.accuracy["accuracy"], atol=5e-4)
    assert set(results.accuracy["model"]) < set(page.figures["comparison"])


def test_qc_names_what_it_dropped(simulated, tmp_path):
    dosages = simulated.genotypes.dosages()
    dosages[3, ::2], dosages[5] = np.nan, dosages[4]
    page = saved(gm.qc(gm.Genotypes.from_array(dosages, simulated.genotypes.ids)), tmp_path)
    assert "Kept 299 of 300 individuals" in page.text
    assert page.column("Dropped and duplicate individuals", "Individual") == ["animal4", "animal6"]
    assert list(page.figures) == ["qc"]


def test_figures_are_written_as_png_and_the_page_can_be_left_out(bayes, tmp_path):
    options = bayes.summary["options"] | {"report": False, "png": True}
    gm.Results({"markers": bayes.markers}, bayes.summary | {"options": options}).save(tmp_path)
    pictures = {own.name: own.read_bytes()[:4] for own in tmp_path.glob("*.png")}
    assert pictures == {f"{name}_{k}_trait{k}.png": b"\x89PNG" for name in ("manhattan", "chromosomes") for k in (1, 2)}
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize(("module", "name"), [(genome_figures, "manhattan"), (fit_report, "page")])
def test_a_failure_to_draw_loses_no_result(gblup, tmp_path, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    gblup.save(tmp_path)
    loaded = gm.load(tmp_path)
    assert len(loaded.breeding_values) == 300
    assert "ZeroDivisionError" in loaded.summary["warnings"][-1]
    assert (tmp_path / "report.html").exists() == (name == "manhattan")


def test_700_000_markers_and_30_traits_stay_under_5_mb(bayes, tmp_path):
    rng, count, traits = np.random.default_rng(0), 700_000, [f"t{k}" for k in range(30)]
    tables = {
        name: pd.concat(own.query("trait == 'trait1'").assign(trait=trait) for trait in traits)
        for name, own in bayes.tables.items()
    }
    loci = pd.concat(
        pd.DataFrame({"trait": trait, "chromosome": rng.integers(1, 30, size).astype(str), "marker": "snp"})
        for trait, size in zip(traits, [count] + [10_000] * 29, strict=True)  # scattered points compress worst
    )
    measures = ["additive", "dominance", "additive_heritability", "dominance_heritability", "inclusion"]
    tables["markers"] = loci.assign(
        position=rng.integers(1, 10**8, len(loci)), **{name: rng.random(len(loci)) for name in measures}
    )
    summary = bayes.summary | {"traits": dict.fromkeys(traits, bayes.summary["traits"]["trait1"])}
    gm.Results(tables, summary).write_report(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5e6
    assert (len(page.figures), page.text.count("Highest candidates")) == (4, 30)
    assert "Figures that this page leaves out" in page.text


@pytest.fixture(scope="module")
def hostile_report(simulated, tmp_path_factory):
    """Every name that a user can give holds markup, mathematics and a control character."""
    genotypes, place = simulated.genotypes, tmp_path_factory.mktemp("hostile")
    markers = genotypes.markers.assign(chromosome=HOSTILE + genotypes.markers["chromosome"])
    markers["marker"] = "$\\b{$<i>\x01" + genotypes.markers["marker"]
    renamed = replace(genotypes, ids=HOSTILE + genotypes.ids, markers=markers)
    records = pd.DataFrame({"id": renamed.ids, HOSTILE: simulated.phenotypes["trait1"]})
    records[f"herd{HOSTILE}"] = [f"{HOSTILE}{k % 7}" for k in range(300)]
    records[f"pen{HOSTILE}"] = [f"{HOSTILE}{k % 11}" for k in range(300)]
    model = {"trait": [HOSTILE], "factor": [f"herd{HOSTILE}"], "random": [f"pen{HOSTILE}"]}
    saved(gm.fit(renamed, records, **model, method="bayes-cpi", burn_in="shrink", max_iterations=100), place)
    return place / "report.html"


def test_users_text_stays_text(hostile_report):
    page = Page(hostile_report)
    assert not page.tags & {"script", "i"}
    assert page.column("Traits", "Trait") == [HOSTILE]
    assert all(own.startswith(HOSTILE) for own in page.column("Highest candidates", "Individual"))
    for figure in ("manhattan", "chains"):
        assert any("$\\b{$<i> snp" in text for text in page.figures[figure])


PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  drawn: [...document.images].map(own => own.naturalWidth > 0 && own.clientHeight > 50),
  scripts: document.scripts.length,
  requests: performance.getEntriesByType("resource").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
  banner: getComputedStyle(document.querySelector(".verdict")).backgroundColor,
}) })</script>"""


@pytest.mark.parametrize("width", [500, 1200])
def test_a_browser_shows_it(hostile_report, tmp_path, width):
    """The probe must be let in, which also shows that the page is safe without its policy against scripts."""
    text = hostile_report.read_text("utf-8").replace("default-src 'none'", "script-src 'unsafe-inline'")
    (tmp_path / "page.html").write_text(text.replace("</body>", f"{PROBE}</body>"), "utf-8")
    flags = ["headless", "no-first-run", f"user-data-dir={tmp_path / 'profile'}", f"window-size={width},900"]
    flags += [f"disable-{own}" for own in ("gpu", "quic", "background-networking", "component-update", "sync")]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    call = [
        outside.require("chromium"),
        *(f"--{own}" for own in flags),
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    shown = subprocess.run(call, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
    assert json.loads(re.search("<title>(.*?)</title>", shown)[1]) == {
        "drawn": [True] * 4,
        "scripts": 1,
        "requests": 0,
        "overflows": False,
        "banner": "rgb(251, 236, 234)",
    }
