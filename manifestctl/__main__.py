"""The entry point."""

import gc
import sys
from typing import NoReturn

from manifestctl.cli.boundary import run
from manifestctl.cli.main import dispatch


def main() -> NoReturn:
    # Nearly all that a run allocates lives to its end or has no cycles, so frequent collections only cost time.
    gc.set_threshold(20_000)
    code = run(dispatch)
    # This spares the collection that Python makes on its way out.
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
