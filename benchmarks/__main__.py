"""Run the benchmarks: `python -m benchmarks [--data FOLDER] [--slow] [PART ...]`."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from benchmarks import parts
from benchmarks.cases import Cases


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(parts.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(names)}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--slow", action="store_true", help="also run peers that take minutes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or names:
        print(f"\n# {name}", flush=True)
        importlib.import_module(f"benchmarks.parts.{name}").run(Cases(options.data), options.slow)


if __name__ == "__main__":
    main()
