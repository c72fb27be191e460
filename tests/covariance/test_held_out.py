import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from dmgpy.covariance.held_out import held_out_loglik, held_out_rows
from dmgpy.data import CovarianceData
from dmgpy.errors import InputError
from dmgpy.files.output import write_estimate
from dmgpy.files.tables import read_covariance

NAMES = ["=a", "my age", "M", "7"]
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.standard_normal((40, 4)) @ RNG.standard_normal((4, 4)) * [1, 10, 0.1, 1] + 3, columns=NAMES)


def test_the_score_is_the_density_of_each_rows_observed_values():
    training, test = TABLE[:20], TABLE[20:].mask(np.random.default_rng(1).random((20, 4)) < 0.3)
    exact = 0
    for _, row in test.iterrows():
        if len(seen := row.dropna()):
            exact += multivariate_normal(training[seen.index].mean(), training[seen.index].cov()).logpdf(seen)
    for source in (training, CovarianceData(training.cov(), 20, training.mean())):
        score = held_out_loglik(held_out_rows(test[NAMES[::-1]], source, NAMES), training.cov().to_numpy())
        assert score == pytest.approx({"sum": exact, "mean": exact / 20, "rows": 20})


def test_held_out_rows_must_have_every_column():
    with pytest.raises(InputError, match="no column my age"):
        held_out_rows(TABLE.drop(columns="my age"), TABLE, NAMES)


def test_a_written_estimate_reads_back_exactly(tmp_path):
    path = write_estimate(tmp_path / "study", TABLE.cov())
    pd.testing.assert_frame_equal(read_covariance(path, 40).matrix, TABLE.cov(), rtol=1e-15)
