"""Rerun the published studies: `python -m papers [--data FOLDER] [--jobs N] [PART ...]`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from papers import checks, rueping, segata, tables
from papers.runs import Result, run_pieces

_STUDIES = {"segata": (segata, tables.segata_tables), "rueping": (rueping, tables.rueping_tables)}
_PARTS = [*_STUDIES, "checks", "figures"]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m papers")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(_PARTS)}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds papers/")
    parser.add_argument("--results", type=Path, default=Path("papers/results"))
    parser.add_argument("--set", action="append", help="run only this data set; may be repeated")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default, one a core")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if unknown := set(options.set or []) - {*segata.SETS, *rueping.SETS}:
        parser.error(f"no such data set: {', '.join(sorted(unknown))}")
    for part in options.parts or (_STUDIES if options.set else _PARTS):
        lines = _run_study(part, options) if part in _STUDIES else _run_extra(part, options)
        print("\n\n".join([f"# {part}", *lines, ""]), flush=True)


def _run_study(part: str, options: argparse.Namespace) -> Iterator[str]:
    study, make_tables = _STUDIES[part]
    folder = options.data / "papers"
    wanted = [name for name in study.SETS if name in (options.set or study.SETS)]
    sets = [name for name in wanted if study.data_file(folder, name).exists()]
    if absent := [name for name in wanted if name not in sets]:
        yield f"Skipped, because {folder} lacks them: {', '.join(absent)}."
    if sets:
        results = run_pieces(study.list_pieces(folder, sets), options.results / part, options.jobs)
        yield from make_tables(results, sets)
        yield from _footnotes(results)


def _run_extra(part: str, options: argparse.Namespace) -> Iterator[str]:
    from papers import figures  # matplotlib is slow to import.

    folder = options.results / part
    if part == "figures":
        pieces = figures.list_pieces(folder)
        yield f"The pictures are in {folder}."
    else:
        pieces = checks.list_pieces(options.data / "papers")
    results = run_pieces(pieces, folder, options.jobs)
    yield "\n".join(
        f"- {name}, {model}: {accuracy:.1%}"
        for name, result in results.items()
        for model, accuracy in result.get("accuracy", {}).items()
    )
    yield from _footnotes(results)


def _footnotes(results: dict[str, Result]) -> Iterator[str]:
    yield f"CPU time: {sum(result['cpu_seconds'] for result in results.values()) / 60:.1f} minutes."
    for message in sorted({each for result in results.values() for each in result["warnings"]}):
        n_pieces = sum(message in result["warnings"] for result in results.values())
        yield f"{n_pieces} of {len(results)} runs warned: {message}"


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command carries on from here.")
