"""`python -m apg_rs script.py`: run a program with scikit-learn patched."""

import argparse
import runpy
import sys
from pathlib import Path

import apg_rs


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m apg_rs",
        description="Run a Python program with apg_rs's estimators in place of scikit-learn's.",
        epilog="To fit a model to a file, use the command apg.",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module.")
    parser.add_argument("program", metavar="PROGRAM", help="A script, or with -m a module.")
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="Its own arguments.")
    given = parser.parse_args()
    if not (given.is_module or Path(given.program).exists()):
        parser.error(f"there is no file {given.program!r}")
    apg_rs.patch_sklearn()
    sys.argv = sys.argv[sys.argv.index(given.program, 1) :]
    if given.is_module:
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(given.program).resolve().parent)
        runpy.run_path(given.program, run_name="__main__")


if __name__ == "__main__":
    main()
