"""Time quappy beside its peers, check that their answers agree, and print the results as Markdown.

Tables go to standard output and progress to standard error. The exit status is 1 if an answer was wrong or a
contestant crashed. A missed target is only reported.
"""

import argparse
import sys
from pathlib import Path

from harness import machine
from harness.options import Options
from sections import (
    analysis,
    equations,
    large,
    likelihoods,
    multilevel,
    partitioned,
    sampling,
    scoring,
    slopes,
    small,
    structured,
    textbook,
)

SECTIONS = {
    "small": small.run,
    "textbook": textbook.run,
    "large": large.run,
    "analysis": analysis.run,
    "scoring": scoring.run,
    "sampling": sampling.run,
    "likelihoods": likelihoods.run,
    "multilevel": multilevel.run,
    "slopes": slopes.run,
    "structured": structured.run,
    "equations": equations.run,
    "partitioned": partitioned.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument(
        "--cases",
        type=Path,
        metavar="FOLDER",
        help="reference cases: insteval.csv, and a folder NAME in textbook/, multilevel/, hard/ or posteriordb/, "
        "each with model.txt, data.csv and expected.json",
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="run what has all these words in the names of its row and contestant, as in 'logistic quappy'; "
        "| separates alternatives",
    )
    parser.add_argument("--limit", type=float, default=120, metavar="SECONDS", help="for each contestant's process")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]!r}")
    if arguments.cases and not arguments.cases.is_dir():
        parser.error(f"{arguments.cases} is not a folder")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    options = Options(arguments.cases, arguments.only, arguments.limit)
    print(machine.description(), flush=True)
    faults = []
    for name in arguments.sections or SECTIONS:
        report = SECTIONS[name](options)
        if report.blocks:
            print(f"\n## {name.capitalize()}", *report.blocks, sep="\n\n", flush=True)
        faults += report.faults
    if faults:
        sys.exit("\n".join(f"FAILED: {fault}" for fault in faults))


if __name__ == "__main__":
    main()
