"""The command as a process."""

import atexit
import io
import os
import sys


def launch() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it takes only one code page's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    status: list[int] = []
    atexit.register(_skip_teardown, status)  # registered first, it runs after every library's own clean-up
    try:
        from edgefish.cli.main import main

        main()
    except KeyboardInterrupt:  # before Typer is there to catch it
        sys.exit(130)
    except SystemExit as stop:
        status += [stop.code] if isinstance(stop.code, int) else []
        raise


def _skip_teardown(status: list[int]) -> None:
    """Python would take two seconds to free PyTorch's objects one by one."""
    if status and "torch" in sys.modules:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    launch()
