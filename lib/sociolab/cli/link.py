"""The ``sociolab link`` command. Slow imports are lazy, so that ``--help`` is fast."""

import argparse
import io
import sys
from collections.abc import Callable
from pathlib import Path

lazy import pandas as pd

from sociolab.cli.arguments import parse_assignment
from sociolab.cli.terminal import print_profiles, print_summary
from sociolab.export import escape_control_characters
from sociolab.linking.networks import NETWORKS, SOURCES, find_profiles, find_reference
from sociolab.linking.networks.network import DEFAULT_LIMIT, MAX_LIMIT, validate_search
lazy from sociolab.linking import ProfileLinker, output, workbook
lazy from sociolab.linking.labels import assign_labels
lazy from sociolab.linking.profiles import describe_columns

HELP = "find an organization's official and affiliate profiles, or classify your own rows"
_DEFAULT_NETWORK = "bluesky"
_SEARCH_OPTIONS = ("network", "base_url", "query", "limit", "reference", "description", "refresh")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.description = f"{HELP.capitalize()}."
    input_group = parser.add_mutually_exclusive_group(required=True)
    input_group.add_argument("name", nargs="?", help="the organization to search for")
    input_group.add_argument(
        "--profiles", type=Path, metavar="FILE", help="classify these rows instead, offline"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .csv or .xlsx file; keeps your labels")
    parser.add_argument("--train", type=Path, metavar="FILE", help="learn from these labelled rows only")
    parser.add_argument(
        "--corrections",
        type=Path,
        metavar="FILE",
        help="profiles with a label column; each label decides its own row",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="of the input files, such as cp1250 (default: detect)"
    )
    for flag, file in (("--column", "--profiles"), ("--train-column", "--train")):
        help_text = f"which column of {file} holds a field, as in handle=login; may be repeated"
        parser.add_argument(
            flag, type=parse_assignment, action="append", default=[], metavar="FIELD=COLUMN", help=help_text
        )

    search = parser.add_argument_group("searching", "x needs X_USER_TOKEN and facebook FACEBOOK_TOKEN.")
    search.add_argument("--network", choices=NETWORKS, type=str.lower, help=f"default: {_DEFAULT_NETWORK}")
    search.add_argument("--base-url", metavar="URL", help="a Mastodon instance, or a mirror of the network")
    search.add_argument("--query", metavar="TEXT", help="search for this instead of the name")
    search.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help=f"results to read (default: {DEFAULT_LIMIT}; at most {MAX_LIMIT})",
    )
    reference_group = search.add_mutually_exclusive_group()
    reference_group.add_argument(
        "--reference",
        choices=(*SOURCES, "none"),
        help="the source of the organization's description (default: each in turn)",
    )
    reference_group.add_argument("--description", metavar="TEXT", help="describe the organization yourself")
    search.add_argument("--refresh", action="store_true", default=None, help="do not reuse cached responses")


def run(args: argparse.Namespace) -> int:
    """Run the command. Bad input raises ``ValueError``, and a failed file or service ``OSError``."""
    _validate_arguments(args)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names hold emoji, and not every pipe is UTF-8.
    search = None if args.profiles else _prepare_search(args)
    output_mtime = _get_mtime(args.out)
    files = _read_files(args)
    linker = _build_linker(files.get("train"))  # Before the search, which may cost money.
    profiles = output.serialize_posts(search()) if search else files["profiles"]
    profiles, warnings = assign_labels(profiles, files)
    for warning in warnings:
        print(escape_control_characters(warning), file=sys.stderr)
    classified = linker.classify(profiles, corrections=profiles if "label" in profiles else None)
    if args.out:
        _save_output(classified, files.get("out"), args.out, output_mtime)
    if not (args.profiles and args.out):
        print_profiles(classified)
    print_summary(classified)
    if args.out:
        print(escape_control_characters(f"Saved to {args.out}"))
    return 0


def _validate_arguments(args: argparse.Namespace) -> None:
    """Reject invalid option combinations before any training or billed request."""
    for option in _SEARCH_OPTIONS:
        if args.profiles and getattr(args, option) is not None:
            raise ValueError(f"--{option.replace('_', '-')} is for searching by name, not for --profiles.")
    if args.column and not args.profiles:
        raise ValueError("--column needs --profiles; for the labelled file use --train-column.")
    if args.train_column and not args.train:
        raise ValueError("--train-column needs --train.")
    if not args.out:
        return
    if args.out.is_dir() or args.out.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"--out must name a .csv or .xlsx file, not {args.out}.")
    if not args.out.parent.is_dir():
        raise ValueError(f"The directory {args.out.parent} does not exist.")
    if args.out.exists() and any(path and path.samefile(args.out) for path in (args.profiles, args.train)):
        raise ValueError(f"--out would overwrite the input {args.out}; choose another name.")
    output.check_writable(args.out)


def _read_files(args: argparse.Namespace) -> dict[str, pd.DataFrame]:
    """Return the rows of each given file by option name, with those that --out already holds."""
    files = {}
    for option, columns in (("profiles", args.column), ("train", args.train_column), ("corrections", [])):
        if path := getattr(args, option):
            files[option] = output.read_file(path, dict(columns), args.encoding)
            print(escape_control_characters(describe_columns(files[option])))
    if args.train and "label" not in files["train"]:
        raise ValueError(f"{args.train} has no label column; name it with --train-column label=COLUMN.")
    if args.corrections and not any(files["corrections"].get("label", [])):
        raise ValueError(f"{args.corrections} holds no label. Fill the label column of the rows you checked.")
    if args.profiles and args.out and args.out.suffix.lower() == ".xlsx":
        workbook.check_limits(files["profiles"])
    if args.out and (previous := output.read_previous(args.out, args.encoding)) is not None:
        files["out"] = previous
    return files


def _build_linker(training: pd.DataFrame | None) -> ProfileLinker:
    if training is None:
        return ProfileLinker.pretrained()
    return ProfileLinker().fit(training, training["label"])


def _prepare_search(args: argparse.Namespace) -> Callable[[], pd.DataFrame]:
    """Validate the search options, and return a function that runs the search."""
    refresh = bool(args.refresh)
    limit = DEFAULT_LIMIT if args.limit is None else args.limit
    validate_search(args.name, limit)
    network = NETWORKS[args.network or _DEFAULT_NETWORK](args.base_url, refresh=refresh)
    sources = [
        source_class(refresh=refresh)
        for name, source_class in SOURCES.items()
        if args.reference in (None, name)
    ]

    def run_search() -> pd.DataFrame:
        profiles = find_profiles(args.name, network, limit=limit, query=args.query)
        description = args.description or ""
        if len(profiles) and args.description is None and sources:
            description, credit, domain = find_reference(args.name, sources)
            message = (
                f"{description} (From {credit})" if description else "No reference description was found."
            )
            print(escape_control_characters(message))
            profiles["reference_credit"] = credit
            if domain:
                print(escape_control_characters(f"Official site: {domain}"))
                profiles["organization_domains"] = domain
        return profiles.assign(reference=description)

    return run_search


def _get_mtime(path: Path | None) -> int | None:
    return path.stat().st_mtime_ns if path and path.exists() else None


def _save_output(
    classified: pd.DataFrame, previous: pd.DataFrame | None, path: Path, mtime: int | None
) -> None:
    """Merge and write. ``previous`` was read from ``path`` when its modification time was ``mtime``."""
    loses_values = False
    user_columns = []
    if previous is not None:
        user_columns = list(previous.columns.difference(classified.columns))
        classified, loses_values = output.merge_previous(classified, previous)
    if path.exists() and (loses_values or _get_mtime(path) != mtime or workbook.has_annotations(path)):
        backup = output.create_backup(path)
        message = f"Some earlier contents of {path} are replaced; {backup} is a copy of that file."
        print(escape_control_characters(message))
    output.write_output(classified, path, user_columns)
