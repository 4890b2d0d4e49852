import csv
import itertools

import pytest


@pytest.fixture
def table(tmp_path):
    names = itertools.count()

    def write(header, rows):
        path = tmp_path / f"{next(names)}.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return path

    return write
