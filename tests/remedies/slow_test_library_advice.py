"""The rows of the table of advice whose proofs take long."""

import pytest
from library_proofs import SLOW, prove


@pytest.mark.parametrize("proof", SLOW, ids=lambda proof: proof.name)
def test_the_fault_differs_and_the_advised_change_repeats(proof, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # else scikit-learn takes no more than the cores
    prove(proof)
