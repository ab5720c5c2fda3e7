"""Runs contests, and decides whose answers count."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from harness.answers import Answer, gap_between
from harness.contest import Contestant, Role, Row
from harness.isolation import in_new_process
from harness.machine import version_of
from harness.markdown import duration
from harness.options import Options
from harness.timing import Measurement

Rows = Callable[[Options], Sequence[Row]]
"""Rows hold closures, which cannot be sent to a process. It is sent this function, and builds them again."""


class Status(Enum):
    COUNTS = auto()
    WRONG = auto()
    CRASHED = auto()
    EXCUSED = auto()
    """Absent, or a peer that ran out of time."""


@dataclass(frozen=True)
class Result:
    contestant: Contestant
    status: Status
    remark: str
    measurement: Measurement | None = None


def results_of(rows: Rows, options: Options) -> Iterator[tuple[Row, list[Result]]]:
    for row_number, row in enumerate(rows(options)):
        results, reference = [], row.reference
        for number, contestant in enumerate(row.contestants):
            if not options.wants(row.name, contestant.name, contestant.setting):
                continue
            outcome = _attempt(contestant, rows, options, row_number, number)
            result = outcome if isinstance(outcome, Result) else _judged(row, contestant, outcome, reference)
            if reference is None and contestant.role is Role.QUAPPY and result.measurement:
                reference = result.measurement.answer
            results.append(result)
            time = duration(result.measurement and result.measurement.warm)
            print(row.name, contestant.name, contestant.setting, time, result.remark, sep=" | ", file=sys.stderr)
        if results:
            yield row, results


def faults_in(row: Row, results: Sequence[Result]) -> list[str]:
    """A setting may stop short of the answer, so long as another of the same library reaches it."""
    right = {result.contestant.name for result in results if result.status is Status.COUNTS}
    return [
        f"{row.name}, {result.contestant.name} {result.contestant.setting}: {result.remark}"
        for result in results
        if result.status is Status.CRASHED or (result.status is Status.WRONG and result.contestant.name not in right)
    ]


def _attempt(contestant: Contestant, rows: Rows, options: Options, *position: int) -> Measurement | Result:
    if contestant.needs and not version_of(contestant.needs):
        return Result(contestant, Status.EXCUSED, "absent")
    try:
        return in_new_process(_measure, rows, options, *position, limit=options.limit)
    except (TimeoutError, ChildProcessError) as error:
        is_excused = isinstance(error, TimeoutError) and contestant.role is not Role.QUAPPY
        return Result(contestant, Status.EXCUSED if is_excused else Status.CRASHED, str(error))


def _measure(rows: Rows, options: Options, row_number: int, number: int) -> Measurement:
    row = rows(options)[row_number]
    return row.contestants[number].measure(row.workload())


def _judged(row: Row, contestant: Contestant, measurement: Measurement, reference: Answer | None) -> Result:
    answer, remarks, is_right = measurement.answer, [], True
    if answer and reference:
        gap = gap_between(answer, reference)
        is_right = gap.within(contestant.tolerance or row.tolerance)
        remarks.append(f"agrees to {gap}" if is_right else f"**off** by {gap}")
    elif answer:
        remarks.append("the reference" if contestant.role is Role.QUAPPY else "not checked")
    if answer and answer.ess is not None:
        is_enough = answer.ess >= row.least_ess
        is_right &= is_enough
        remarks.append(f"ESS {answer.ess:,.0f}" + ("" if is_enough else " is **too few**"))
    return Result(contestant, Status.COUNTS if is_right else Status.WRONG, "; ".join(remarks), measurement)
