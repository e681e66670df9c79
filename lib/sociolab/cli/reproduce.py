"""The commands ``sociolab reproduce`` and ``sociolab notebooks``."""

import ast
import shutil
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sociolab import datasets
from sociolab._files import NOTEBOOK_DIRECTORY, get_cache_directory
from sociolab.cli.arguments import (
    ASSIGNMENT_OPTION,
    FILE_OPTION,
    add_rating_arguments,
    check_required_option,
    get_rating_options,
    parse_count,
    select_given_options,
)
from sociolab.export import escape_control_characters
lazy from sociolab.cluster import use_cluster
lazy from sociolab.linking.profiles import describe_columns, read_profiles
lazy from sociolab.recsys.data import SocialRatings
lazy from sociolab.recsys.split import read_test_data
lazy from sociolab.runner.kernel import start_fork_server
lazy from sociolab.runner.plan import select_studies
lazy from sociolab.runner.reproduce import reproduce_studies, require_writable, use_run_cache

LARGE_INPUT_BYTES = 200 << 20  # Above this size, two notebooks at a time may not fit in memory.


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``sociolab reproduce``."""
    names = ", ".join([*datasets.RATINGS, "simulated", *datasets.PROFILES, "simulated-profiles"])

    add = parser.add_argument_group(
        "data", "Only the studies that are given data run. With none, both do."
    ).add_argument
    add("--dataset", nargs="+", action="extend", default=[], metavar="NAME", help=names)
    add("--test", help="your own test ratings: runs notebook 05, which trains on --ratings", **FILE_OPTION)
    add("--profiles", help="organization, handle, display_name, label and more", **FILE_OPTION)
    add("--column", metavar="NAME=COLUMN", help="of --profiles, as in handle=login", **ASSIGNMENT_OPTION)
    add_rating_arguments(parser)

    add = parser.add_argument_group("protocol").add_argument
    add("--quick", action="store_true", help="a first look: fewer folds, seeds and settings")
    add("--folds", type=partial(parse_count, minimum=2), metavar="N", help="cross-validation folds")
    add("--seeds", type=parse_count, metavar="N", help="runs of each recommender per fold")
    add("--split", choices=("random", "time"), help="how ratings are held out; time needs timestamps")
    add("-p", "--parameter", metavar="NAME=VALUE", help="any other notebook parameter", **ASSIGNMENT_OPTION)

    add = parser.add_argument_group("running").add_argument
    add("--out", type=Path, metavar="DIR", help="default: results/NAME-OF-THE-DATA")
    add("--only", nargs="+", default=[], metavar="NN", help="these notebooks, such as 01 04")
    add("--jobs", type=parse_count, metavar="N", help="notebooks at a time (2, or 1 for large files)")
    add("--scheduler", metavar="ADDRESS", help="send the runs to a Dask cluster, as in tcp://host:8786")
    add("--no-cache", action="store_true", help="run finished notebooks again")


def run_command(args: Namespace) -> int:
    """Run ``sociolab reproduce`` and return its exit status."""
    _check_options(args)
    start_fork_server()
    rating_files = get_rating_options(args)
    profile_files = _get_profile_options(args)
    names = " ".join(args.dataset).replace(",", " ").split()
    studies = select_studies(names, rating_files, profile_files)
    parameters = {name: _parse_literal(value) for name, value in args.parameter}
    parameters |= select_given_options(args, "folds", "seeds", "split", "quick")
    if args.test:
        parameters["test_file"] = args.test
    if args.out and (rating_files or profile_files):
        require_writable(args.out, "--out")  # Large files take minutes to validate.
    _validate_files(rating_files, args.test, profile_files)
    paths = select_given_options(args, "ratings", "friends", "test", "profiles").values()
    is_large = sum(Path(path).stat().st_size for path in paths) > LARGE_INPUT_BYTES

    with ExitStack() as stack:
        if args.scheduler:
            stack.enter_context(use_cluster(args.scheduler))
        cache_directory = get_cache_directory() / "runs"
        if args.no_cache:
            cache_directory = Path(stack.enter_context(TemporaryDirectory()))
        else:
            stack.enter_context(use_run_cache())
        output_directory = reproduce_studies(
            studies,
            parameters,
            prefixes=args.only or (["05"] if args.test and len(studies) == 1 else []),
            output_directory=args.out,
            cache_directory=cache_directory,
            max_workers=args.jobs or (1 if is_large else 2),
            command_line=args.command_line,
        )
    print(f"Report: {output_directory / 'report.html'}")
    return 0


def add_copy_arguments(parser: ArgumentParser) -> None:
    """Add the argument of ``sociolab notebooks``."""
    parser.add_argument("directory", type=Path, metavar="DIR", help="notebooks that exist there are kept")


def copy_notebooks(args: Namespace) -> int:
    """Run ``sociolab notebooks`` and return its exit status."""
    args.directory.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")):
        target = args.directory / notebook.name
        if target.exists():
            print(f"Kept your {target}")
        else:
            shutil.copyfile(notebook, target)
    print(f"The notebooks are in {args.directory}. Run `jupyter lab` there to open them.")
    return 0


def _check_options(args: Namespace) -> None:
    check_required_option(args, "test", required="ratings")
    check_required_option(args, "column", required="profiles")
    if args.encoding and not (args.ratings or args.profiles):
        raise ValueError("--encoding needs --ratings or --profiles.")


def _get_profile_options(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of ``read_profiles``, or none without ``--profiles``."""
    if not args.profiles:
        return {}
    options = {"path": args.profiles} | select_given_options(args, "encoding")
    if args.column:
        options["columns"] = dict(args.column)
    return options


def _validate_files(rating_files: dict, test_file: str | None, profile_files: dict) -> None:
    """Read the user's files before any notebook starts, and print how they were read."""
    messages = []
    if rating_files:
        data = SocialRatings.read(**rating_files)
        messages += data.describe_sources() + data.notes
        if test_file:
            test = read_test_data(test_file, data, rating_files)
            messages += test.describe_sources() + test.notes
    if profile_files:
        messages.append(describe_columns(read_profiles(**profile_files)))
    for message in messages:
        print(escape_control_characters(message), file=sys.stderr)


def _parse_literal(text: str) -> Any:
    """Return the Python literal in ``text``, in which true and false have any case, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
