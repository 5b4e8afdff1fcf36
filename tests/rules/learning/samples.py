"""Made-up examples in which the weak model fails on one subject and not on the other."""

import csv
import io
import random

from rules.learning.examples import Example

HARD = "Explain the torsion subgroup of this elliptic manifold"
EASY = "Suggest a picnic snack for this sunny weekend"

_FILLER = "please kindly now today again friend quickly thanks okay maybe really just also here there soon".split()  # noqa: SIM905


def examples(count, *, seed=0, learnable=True, subjects=(HARD, EASY)):
    draw = random.Random(seed)
    made = []
    for index in range(count):
        hard = index % 2 == 0
        prompt = f"{subjects[not hard]} {' '.join(draw.choices(_FILLER, k=draw.randint(3, 12)))}"
        made.append(Example(prompt, float(not hard if learnable else draw.random() < 0.5), 1.0))
    return made


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([("prompt", "small", "large"), *rows])
    return text.getvalue().encode()
