"""Are the posteriors of multilevel and latent models calibrated?  Run as `python -m benchmarks.calibration`.

Faults and finished kinds go to stderr as they come. The table follows on stdout, after Ctrl-C too.
"""

import argparse
import multiprocessing
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.calibration.kinds import all_kinds
from benchmarks.calibration.report import full_table, progress_line
from benchmarks.calibration.trial import Trial, run_trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=("quap", "ulam"), default="quap")
    parser.add_argument("--kinds", nargs="+", default=[""], help="those whose module.function has any of these in it")
    parser.add_argument("--sets", type=int, default=40, help="data sets of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--against-ulam", action="store_true", help="also compare each fit's means and sds with ulam's")
    arguments = parser.parse_args()
    for part in arguments.kinds:
        if not any(part in kind for kind in all_kinds()):
            parser.error(f"no kind matches {part!r}. There are: {', '.join(all_kinds())}")
    arguments.kinds = [kind for kind in all_kinds() if any(part in kind for part in arguments.kinds)]
    return arguments


def start_worker() -> None:
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends the workers.


def run_task(task: tuple[str, int], arguments: argparse.Namespace) -> Trial:
    return run_trial(*task, method=arguments.method, against_ulam=arguments.against_ulam)


def trials(arguments: argparse.Namespace) -> Iterator[Trial]:
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.sets)
    tasks = [(kind, seed) for kind in arguments.kinds for seed in seeds]
    with multiprocessing.Pool(arguments.workers, start_worker) as pool:
        yield from pool.imap(partial(run_task, arguments=arguments), tasks)


def main() -> None:
    arguments = parse_arguments()
    by_kind: dict[str, list[Trial]] = defaultdict(list)
    with suppress(KeyboardInterrupt):
        for trial in trials(arguments):
            by_kind[trial.kind].append(trial)
            for fault, detail in trial.faults.items():
                print(f"  {trial.kind}, seed {trial.seed} [{trial.method}] {fault}: {detail}", file=sys.stderr)
            if len(by_kind[trial.kind]) == arguments.sets:
                print(progress_line(trial.kind, by_kind[trial.kind]), file=sys.stderr)
    if by_kind:
        print(full_table(by_kind))


if __name__ == "__main__":
    main()
