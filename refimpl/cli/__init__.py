"""The `soundmhpe` command. A subcommand imports its work only when it runs, so help is instant."""

import argparse
import logging
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ..errors import UserError
from ..training.interrupts import interruptible
from . import commands

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    with plain_errors():
        options = _parser().parse_args(arguments)
        return options.run(options) or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="soundmhpe", description="Sound-based multi-person 3D pose estimation."
    )
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{name}")
        command = choices.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


@contextmanager
def plain_errors() -> Iterator[None]:
    """For a script's main body: print notices, and exit on a user's error without a traceback."""
    log, handler = logging.getLogger("soundmhpe"), logging.StreamHandler(sys.stdout)
    try:
        with interruptible():
            log.setLevel(logging.INFO)
            log.addHandler(handler)
            yield
    except (UserError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    finally:
        log.removeHandler(handler)
