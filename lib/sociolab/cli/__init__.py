"""The ``sociolab`` command: all argument parsing and terminal output."""

import shlex
import signal
import sys
from argparse import ArgumentParser

from sociolab.cli import link, recommend, reproduce
from sociolab.export import escape_control_characters


def build_parser() -> ArgumentParser:
    """Return the parser of all subcommands. Each stores the function that runs it as ``handler``."""
    parser = ArgumentParser(
        "sociolab", description="Social recommendation and profile linking, reproducibly."
    )
    subparsers = parser.add_subparsers(required=True, dest="command")
    commands = [
        (
            "reproduce",
            "run the studies' notebooks and write a report",
            reproduce.add_arguments,
            reproduce.run_command,
        ),
        (
            "notebooks",
            "copy the notebooks to a directory",
            reproduce.add_copy_arguments,
            reproduce.copy_notebooks,
        ),
        ("recommend", recommend.HELP, recommend.add_arguments, recommend.run_command),
        ("link", link.HELP, link.add_arguments, link.run),
    ]
    for name, summary, add_arguments, handler in commands:
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(handler=handler)
        add_arguments(subparser)
    return parser


def main(arguments: list[str] | None = None) -> int:
    """Run the command in ``arguments``, by default ``sys.argv``, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    args = build_parser().parse_args(arguments)
    args.command_line = shlex.join(["sociolab", *arguments])
    try:
        return args.handler(args)
    except (ValueError, OSError) as error:
        lines = [escape_control_characters(line) for line in str(error).split("\n")]
        print("sociolab:", "\n".join(lines), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("sociolab: interrupted. Finished work is kept for the next run.", file=sys.stderr)
        return 128 + signal.SIGINT
