"""The entry point. Each command is a module with ``add_arguments(parser)`` and ``run(args)``."""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

COMMANDS = {
    "demo": "stream a generated scene and write a picture",
    "dmd": "streaming or batch DMD of a video, an image folder or an array file",
    "background": "remove the background of a video",
    "cluster": "cluster points into subspaces, or tracks into motions",
    "textures": "segment the dynamic textures of a video",
    "shots": "find the cuts of a video",
    "validate": "check every kernel on this machine against the reference",
}
_CLI_EXTRA = ("av", "matplotlib", "PIL", "tqdm")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default that of this process, and return its exit status."""
    try:
        with _unswept() if argv is None else nullcontext():
            args = _parse(list(sys.argv[1:] if argv is None else argv))
        return int(args.run(args) or 0)
    except (OSError, TypeError, ValueError) as error:
        print(f"gramstream: error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _CLI_EXTRA:
            raise
        print(f"gramstream: error: {error}; in a clone, pip install '.[cli]'", file=sys.stderr)
    except KeyboardInterrupt:
        print("gramstream: interrupted", file=sys.stderr)
        return 130
    return 1


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gramstream", description="Streaming SVD, DMD and generalized PCA."
    )
    if not argv or argv[0] not in COMMANDS:  # commands also run from a bare checkout
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("gramstream"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # import no more than this run needs
            command = importlib.import_module(f"gramstream.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser.parse_args(argv)


@contextmanager
def _unswept() -> Iterator[None]:
    """Spare the garbage collector what is imported here, and its last sweep at exit."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
