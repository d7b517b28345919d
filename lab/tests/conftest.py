import pytest

from rig import SELENE, corpus, fat_tree, ibsim


@pytest.fixture(scope="module")
def selene():
    with ibsim(corpus(SELENE)) as fabric:
        yield fabric


@pytest.fixture(scope="module")
def hosts800():
    with ibsim(fat_tree(40, 2)) as fabric:
        yield fabric


@pytest.fixture
def small():
    with ibsim(fat_tree(8, 2)) as fabric:
        yield fabric
