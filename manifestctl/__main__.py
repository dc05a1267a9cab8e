"""The entry point."""

import gc
import sys
from typing import NoReturn

from manifestctl.cli.boundary import run
from manifestctl.cli.shortcut import plain_validation


def main() -> NoReturn:
    # Nearly all that a run allocates lives to its end or has no cycles, so frequent collections only cost time.
    gc.set_threshold(20_000)
    code = run(_command)
    # This spares the collection that Python makes on its way out.
    gc.freeze()
    sys.exit(code)


def _command() -> int:
    if arguments := plain_validation(sys.argv[1:]):
        from manifestctl.cli.validating import validate_and_report

        return validate_and_report(**arguments)
    from manifestctl.cli.main import dispatch

    return dispatch()


if __name__ == "__main__":
    main()
