"""Tables and JSON files, as rows."""

import csv
import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def read_rows(path: str | Path, encoding: str = "utf-8") -> Iterator[dict[str, Any]]:
    path = Path(path)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding) as file:
        if ".csv" in path.suffixes:
            yield from csv.DictReader(file)
        elif ".json" in path.suffixes:
            yield from json.load(file)
        else:
            yield from (json.loads(line) for line in file if line.strip())
