import json

import pandas as pd
from numpy.testing import assert_allclose


def test_the_demo_predicts_as_well_as_its_reliabilities_say_and_reports_it(command, tmp_path, monkeypatch):
    printed = []
    monkeypatch.setattr("click.echo", printed.append)
    status, said = command("demo")
    assert printed[0].split()[:3] == ["method", "accuracy", "expected_accuracy"]
    place = tmp_path / "genomerit-demo"
    assert (status, "report.html" in said) == (0, True)
    accuracy = pd.read_csv(place / "accuracy.csv")
    assert_allclose(accuracy["accuracy"], accuracy["expected_accuracy"], atol=0.15)
    assert (accuracy["accuracy"] > 0.5).all()
    for own, figures in ((place, 8), (place / "gblup", 3), (place / "bayes-cpi", 4)):
        assert (own / "report.html").read_text("utf-8").count("<img") == figures
    assert json.loads((place / "summary.json").read_text("utf-8"))["warnings"] == []
    assert command("predict", "genomerit-demo/gblup", "genomerit-demo/genotypes.vcf.gz", "--out", "again")[0] == 0
