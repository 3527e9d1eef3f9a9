"""Loading a model and scoring a dict needs neither numba nor SciPy."""

import subprocess
import sys
from pathlib import Path

SAMPLES = Path(__file__).with_name("samples")
SCRIPT = """
import pickle, sys, warnings
import logitkit as lk

warnings.simplefilter("ignore", lk.Notice)
usual = {"age": 61, "sex": "male", "cholesterol": 240, "thal": "normal", "vessels": 0}
for path in sys.argv[1:]:
    model = lk.load(path) if path.endswith(".json") else pickle.load(open(path, "rb"))
    assert 0 < model.probability(usual).max() < 1
    for change in {"age": 101}, {"thal": "new"}, {"cholesterol": None}:
        model.predict(usual | change)
print(*sorted({"numba", "scipy"} & sys.modules.keys()))
"""


def test_neither_is_imported():
    names = ["binary.json", "binary.pickle", "multinomial.json", "ordinal.json", "penalised.json"]
    paths = [SAMPLES / "format2" / name for name in names] + [SAMPLES / "format1/penalised.json"]
    found = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True)
    assert (found.stdout.strip(), found.stderr) == ("", "")
