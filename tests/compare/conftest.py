import numpy as np
import pytest

from tests.compare.tables import exams, rated_shop, study_of


@pytest.fixture(scope="session")
def study():
    return study_of(*rated_shop())


@pytest.fixture(scope="session")
def by_time(study):
    """The test and the validation of a split by time."""
    return exams(study, "time")


@pytest.fixture
def random():
    return np.random.default_rng(0)
