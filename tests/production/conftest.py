import time

import pytest

from policies.ledger import DAY
from tests.support.fleet import STORES, Fleet


@pytest.fixture(params=STORES)
def fleet(request, tmp_path):
    with Fleet(tmp_path, request.param) as fleet:
        yield fleet
        print(*(line for line in fleet.logs().splitlines() if '"message":"request"' not in line), sep="\n")


@pytest.fixture
def one_day():
    if time.time() % DAY > DAY - 900:
        pytest.skip("the daily budget starts again at midnight UTC, which is too near")
