import pytest

from genomerit.reml.dense import cholesky


@pytest.fixture(params=[1e-6, 1e-4], ids=["float64", "float32"])
def tolerance(request, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_ROWS", 10**6 if request.param < 1e-5 else 0)
    return request.param
