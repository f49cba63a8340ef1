import pytest

from tallyward import Agent


@pytest.fixture
def shop():
    return Agent("shop", "Sells things.")


@pytest.fixture
def bank():
    return Agent("bank", "Moves money.")
