"""The table of formulas whose validity is known, and the shorthand that it uses."""

from pathlib import Path

SHORTHAND = str.maketrans({"R": "norm(x-z)", "L": "norm(x-z,1)", "P": "dot(x,z)"})
TABLE = Path(__file__).with_name("formulas.txt").read_text().splitlines()[1:]
