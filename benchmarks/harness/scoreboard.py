"""The two tables of a set of contests: quappy against its best rival, and then every attempt."""

from collections.abc import Iterator, Sequence

from harness.contest import Comparison, Role, Row
from harness.markdown import Report, duration, megabytes, table, three_figures, verdict
from harness.options import Options
from harness.referee import Result, Rows, Status, faults_in, results_of

SUMMARY = ("Work", "quappy", "Rival", "Its time", "Speed-up", "Target", "Peak extra memory")
ATTEMPTS = ("Work", "Contestant", "Setting", "First call", "Warm", "Peak extra memory", "Answer")


def scoreboard(introduction: str, rows: Rows, options: Options) -> Report:
    contests = list(results_of(rows, options))
    if not contests:
        return Report()
    summary = [line for row, results in contests for line in _summary_lines(row, results)]
    attempts = [_attempt_line(row, result) for row, results in contests for result in results]
    tables = [table(header, lines) for header, lines in ((SUMMARY, summary), (ATTEMPTS, attempts)) if lines]
    return Report([introduction, *tables], [fault for contest in contests for fault in faults_in(*contest)])


def _summary_lines(row: Row, results: Sequence[Result]) -> Iterator[list[str]]:
    """A line for each comparison that can be made, or else one for quappy alone."""
    for name in dict.fromkeys(comparison.ours for comparison in row.comparisons):
        if ours := _fastest(results, name):
            cells = (_rival_cells(wanted, ours, results) for wanted in row.comparisons if wanted.ours == name)
            for rival_cells in list(filter(None, cells)) or [["", "", "", ""]]:
                yield _summary_line(row, ours, rival_cells)


def _summary_line(row: Row, ours: Result, rival_cells: list[str]) -> list[str]:
    method = ours.contestant.name.removeprefix("quappy")
    work = f"{row.name}:{method}" if method else row.name
    memory = megabytes(ours.measurement.memory)
    if memory and row.memory_limit:
        is_met = ours.measurement.memory <= row.memory_limit
        memory += f" ({verdict(f'under {megabytes(row.memory_limit)}', is_met)})"
    return [work, duration(ours.measurement.warm), *rival_cells, memory]


def _rival_cells(comparison: Comparison, ours: Result, results: Sequence[Result]) -> list[str] | None:
    rival = _fastest(results, comparison.rival, comparison.with_compilation)
    if rival is None:
        return None
    name = rival.contestant.name + (", with compilation" if comparison.with_compilation else "")
    seconds = _seconds(rival, comparison.with_compilation)
    speedup, target = seconds / ours.measurement.warm, ""
    if least := comparison.target:
        target = verdict(f"{least:g}x" if least >= 1 else f"at most {1 / least:g}x its time", speedup >= least)
    ratio = f"{three_figures(speedup)}x" + ("" if speedup >= 1 else f" ({three_figures(1 / speedup)}x its time)")
    return [name, duration(seconds), ratio, target]


def _fastest(results: Sequence[Result], name: str | None, with_compilation: bool = False) -> Result | None:
    """The best setting that reached the answer, of the named contestant or else of any peer."""
    eligible = [
        result
        for result in results
        if result.status is Status.COUNTS
        and (result.contestant.name == name if name else result.contestant.role is Role.PEER)
    ]
    return min(eligible, key=lambda result: _seconds(result, with_compilation), default=None)


def _seconds(result: Result, with_compilation: bool) -> float:
    return result.measurement.first if with_compilation else result.measurement.warm


def _attempt_line(row: Row, result: Result) -> list[str]:
    figures = ["", "", ""]
    if measurement := result.measurement:
        figures = [duration(measurement.first), duration(measurement.warm), megabytes(measurement.memory)]
    return [row.name, result.contestant.name, result.contestant.setting, *figures, result.remark]
