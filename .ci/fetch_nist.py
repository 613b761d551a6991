"""Fetch NIST's certified regression problems into FOLDER/nist, in the form that the tests read."""

import argparse
import json
import re
from pathlib import Path
from urllib.request import urlopen

SOURCE = "https://www.itl.nist.gov/div898/strd/lls/data/LINKS/DATA"
NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


def section(text, title):
    """A file's header says on which lines each part is."""
    first, last = map(int, re.search(rf"{title} +\(lines (\d+) to (\d+)\)", text).groups())
    return text.splitlines()[first - 1 : last]


def convert(text):
    rows = [line.split() for line in section(text, "Data")]
    values = "\n".join(section(text, "Certified Values"))
    powers, coef, std_err = zip(*re.findall(r"^ *B(\d+) +(\S+) +(\S+)", values, re.MULTILINE), strict=True)
    certified = {
        "degree": int(powers[-1]) if len(rows[0]) == 2 else None,
        "intercept": powers[0] == "0",
        "coef": coef,
        "std_err": std_err,
        "residual_std": re.search(r"Residual\s+Standard Deviation +(\S+)", values)[1],
        "r2": re.search(r"R-Squared +(\S+)", values)[1],
    }
    header = ["y", *(f"x{k}" for k in range(1, len(rows[0])))]
    return certified, "".join(",".join(row) + "\n" for row in [header, *rows])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--source", default=SOURCE, help="the URL of the folder of .dat files")
parser.add_argument("--name", action="append", help="by default, all eleven")
options = parser.parse_args()
folder, problems = options.folder / "nist", {}
folder.mkdir(parents=True, exist_ok=True)
for name in options.name or NAMES:
    with urlopen(f"{options.source}/{name}.dat", timeout=60) as response:
        problems[name.lower()], table = convert(response.read().decode("latin-1"))
    (folder / f"{name.lower()}.csv").write_text(table)
(folder / "certified.json").write_text(json.dumps(problems, indent=1))
