import pickle
from dataclasses import FrozenInstanceError, replace

import pytest

from genomerit import InputError
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.options.preparation import QcOptions


def test_options_behave_as_frozen_dataclasses():
    options = QcOptions.parse({"seed": "7", "hwe": None})
    assert (options.seed, options.hwe, options.maf, FitOptions().maf) == (7, None, 0.05, None)
    assert {options, pickle.loads(pickle.dumps(options)), replace(QcOptions(), seed=7)} == {options} != {QcOptions()}
    with pytest.raises(FrozenInstanceError):
        options.seed = 8
    with pytest.raises(TypeError, match="no option sed"):
        replace(options, sed=8)


@pytest.mark.parametrize(("name", "value"), [("joint", "False"), ("trait", "milk\nfat"), ("seed", 1.5)])
def test_a_value_that_would_be_misread_is_refused(name, value):
    with pytest.raises(InputError, match=f"--{name} cannot be"):
        FitOptions.parse({name: value})
