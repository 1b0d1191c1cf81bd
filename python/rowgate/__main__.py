"""The `rowgate` command."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # The command installs its own signal handlers, and runs Python rules in the active virtualenv.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if "VIRTUAL_ENV" in os.environ:
        _native.set_default_interpreter(None)
    sys.exit(_native.main(["rowgate", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
