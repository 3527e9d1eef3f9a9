"""What is kept between runs: data, environments, calibrations and results."""

import json
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
# Resolved, since it may be a link that checkouts share, and environments record their own path.
CACHE = (PROJECT / "benchmarks/.cache").resolve()


def read(name: str) -> dict:
    path = CACHE / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def write(name: str, content: dict) -> None:
    draft = CACHE / f"{name}.draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(json.dumps(content, indent=1))
    draft.replace(draft.with_suffix(".json"))
