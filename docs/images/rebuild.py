"""Redraw the pictures in this folder, by running the examples and pages that save them. Needs the book's data."""

import re
import runpy
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

FOLDER = Path(__file__).resolve().parent
PROJECT = FOLDER.parents[1]
EXAMPLES = ["quickstart", "trust", "eight_schools", "chapter_08", "chapter_13"]
PICTURES = [*EXAMPLES, "trust_contours", "tutorial_prior", "tutorial_fit", "plots"]
PAGES = ["tutorial", "plots"]

with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    for name in EXAMPLES:
        runpy.run_path(str(PROJECT / "examples" / f"{name}.py"))
    for name in PAGES:
        page = (PROJECT / "docs" / f"{name}.md").read_text(encoding="utf-8")
        script = Path(f"{name}.py")
        script.write_text("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), encoding="utf-8")
        runpy.run_path(str(script))
    plt.close("all")
    for name in PICTURES:
        # A palette makes the files a third of the size.
        with Image.open(f"{name}.png") as picture:
            picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(FOLDER / f"{name}.png", optimize=True)
