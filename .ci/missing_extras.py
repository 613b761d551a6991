"""In an install without extras, each feature that needs one must name it."""

import importlib
import sys
from pathlib import Path

import gramfit as gf

Path("rows.csv").write_text("x,y\n1,2\n2,3\n")
for extra, use in {
    "plot": lambda: importlib.import_module("gramfit.plot"),
    "files": lambda: gf.scan("rows.csv", target="y"),
}.items():
    try:
        use()
    except ImportError as error:
        if f"[{extra}]" not in str(error):
            sys.exit(f"The error does not name the {extra} extra: {error}")
    else:
        sys.exit(f"The {extra} extra seems to be installed.")
print("Each missing extra is named.")
