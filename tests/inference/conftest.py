"""Fixtures for the tests of evidence estimators."""

from itertools import product

import numpy as np
import pytest
from scipy import special


@pytest.fixture(scope="session")
def assert_right():
    """Assert that a log evidence is within 4 errors of `truth`, and over 10 from `naive`."""

    def assert_log_evidence(result, truth, naive):
        assert abs(result.log_evidence - truth) < 4 * result.error
        assert abs(result.log_evidence - naive) > 10 * result.error

    return assert_log_evidence


@pytest.fixture(scope="session")
def mixture_truth():
    """The log evidence of a mixture of N(mean, 1), summed over every assignment of the points."""

    def compute_log_evidence(y, weights, prior_means, prior_sd):
        labels = np.array(list(product(range(len(weights)), repeat=len(y))))
        log_joint = 0
        for label, (weight, prior_mean) in enumerate(zip(weights, prior_means, strict=True)):
            is_member = labels == label
            offsets = np.asarray(y) - prior_mean
            count = is_member.sum(axis=1)
            variance_ratio = 1 + count * prior_sd**2
            squares = (
                is_member @ offsets**2 - prior_sd**2 * (is_member @ offsets) ** 2 / variance_ratio
            )
            log_joint += (
                count * np.log(weight / np.sqrt(2 * np.pi)) - (np.log(variance_ratio) + squares) / 2
            )
        return special.logsumexp(log_joint)

    return compute_log_evidence
