import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import fastvec as fv
from fastvec.analysis.word_movers import compute_word_movers_distance

pytestmark = pytest.mark.kernel

DOCUMENTS = st.lists(st.integers(0, 29), min_size=1, max_size=18)


@given(DOCUMENTS, DOCUMENTS, st.integers(1, 11), st.booleans())
def test_distance_matches_an_assignment_of_equal_masses(first, second, dim, has_ties):
    matrix = np.random.default_rng(dim).standard_normal((30, dim), np.float32)
    vectors = fv.Vectors(range(30), matrix.round() if has_ties else matrix)
    costs = cdist(vectors[first * len(second)], vectors[second * len(first)])
    distance = compute_word_movers_distance(vectors, first, second, unit=False)
    assert distance == pytest.approx(costs[linear_sum_assignment(costs)].mean(), abs=1e-12)
