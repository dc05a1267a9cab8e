"""The entry point."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Nearly all that a run allocates lives to its end or has no cycles, so frequent collections only cost time.
    gc.set_threshold(20_000)
    from manifestctl.cli.main import run

    code = run()
    # This spares the collection that Python makes on its way out.
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
