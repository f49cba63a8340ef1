import pytest

from tallyward import Agent

pytest.register_assert_rewrite("tests.rules.helpers")


@pytest.fixture
def shop():
    return Agent("shop", "Sells things.")


@pytest.fixture
def bank():
    return Agent("bank", "Moves money.")
