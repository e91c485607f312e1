import numpy as np

from ppcf_fed.data.schema import Schema
from ppcf_fed.models.encoding import Cells, Density
from ppcf_server.classifier.design import additive_design


def test_a_lump_of_noise_far_out_does_not_stretch_the_slope_there():
    columns = {"bmi": {"range": [0, 100], "decimals": 0}, "ill": {"categories": ["no", "yes"]}}
    schema = Schema(target="ill", positive="yes", columns=columns)
    lumpy = Density(edges=[0, 20, 40, 90, 101], mass=[1e-9, 0.98, 1e-9, 0.02], digits=np.ones(10))
    encoding = (Cells(edges=[0, 101], density=lumpy), Cells(edges=[0, 1, 2], density=Density.even(2)))
    rows = np.array([[30, 0], [40, 0], [60, 0], [95, 0]])
    inputs = additive_design(schema, encoding, rows).inputs(rows)
    assert not np.allclose(inputs[0], inputs[1])
    assert np.allclose(inputs[2], inputs[3])
