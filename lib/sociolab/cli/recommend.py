"""The options and steps of ``sociolab recommend``. Slow imports are lazy, so that ``--help`` is fast."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from sociolab._files import is_writable
from sociolab.cli.arguments import (
    ASSIGNMENT_OPTION,
    FILE_OPTION,
    add_rating_arguments,
    check_required_option,
    get_rating_options,
    parse_count,
    select_given_options,
)
from sociolab.export import escape_control_characters, write_batches
lazy from sociolab.cli import lists
lazy from sociolab.recsys import Reranker, SocialRatings, load_model
lazy from sociolab.recsys.models import make_model
lazy from sociolab.recsys.models.reranker import MAX_K

HELP = "write every user's recommendations, with reasons, to a file"
INPUT_OPTIONS = ("ratings", "friends", "load", "items", "exclude", "users")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``sociolab recommend``."""
    add_rating_arguments(parser)
    add = parser.add_argument_group("lists").add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv or .parquet file")
    add("-k", "--k", type=parse_count, default=10, metavar="N", help="items per user; default: 10")
    add("--items", help="the allowed items; its other columns are copied to the lists", **FILE_OPTION)
    add("--exclude", help="user, item: pairs that are never recommended", **FILE_OPTION)
    add("--users", help="more users, who get a list without ratings or friends", **FILE_OPTION)
    for name in ("items", "exclude", "users"):
        add(f"--{name}-column", metavar="NAME=COLUMN", help=f"of --{name}", **ASSIGNMENT_OPTION)
    add("--name-friends", action="store_true", help="reasons name friends, which reveals what they liked")

    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="default: SocialRanker")
    add("--diversify", nargs="?", const=True, type=float, metavar="WEIGHT", help="0 to 1; default: tuned")
    add("--load", help="a saved model; users whom it lacks are newcomers", **FILE_OPTION)
    add("--save", type=Path, metavar="FILE", help="write the fitted model")
    add("--no-evaluate", action="store_true", help="skip the held-out accuracy")


def run_command(args: Namespace) -> int:
    """Run ``sociolab recommend`` and return its exit status."""
    _check_options(args)
    _check_outputs(args)
    # With --load, --friends needs no --ratings, and is read separately.
    options = get_rating_options(Namespace(**vars(args) | {"ratings": args.ratings or args.load}))
    if args.load:
        options |= {"ratings": args.ratings, "friends": None}
    model = load_model(args.load) if args.load else make_model(args.model or "SocialRanker")
    if args.k > MAX_K and (args.diversify is not None or isinstance(model, Reranker)):
        raise ValueError(f"-k must be at most {MAX_K} for reranked lists, not {args.k:,}.")

    data = model.data_ if args.load else SocialRatings.read(**options)
    for message in [] if args.load else [*data.describe_sources(), *data.notes]:
        print(escape_control_characters(message))
    request = lists.read_request(args, data, options)
    if args.diversify is not None:
        base = getattr(model, "model_", "SocialRanker") if isinstance(model, Reranker) else model
        model = Reranker(base, None if args.diversify is True else args.diversify)
    if not hasattr(model, "data_"):
        model.fit(data)

    counts: Counter[str] = Counter()
    write_batches(lists.generate_lists(model, request, counts), args.out)
    print(
        escape_control_characters(
            f"Wrote {counts['rows']:,} rows for {counts['users']:,} users to {args.out}."
        )
    )
    if len(request.newcomers):
        print(
            f"Newcomers: {len(request.newcomers):,}. Skipped, because the model lacks them: "
            f"{counts['items']:,} of their items and {counts['friends']:,} of their friends."
        )
    if args.save:
        model.save(args.save)
    if not (args.load or args.no_evaluate):
        print(lists.describe_accuracy(model, args.k))
    return 0


def _check_options(args: Namespace) -> None:
    if not (args.ratings or args.load):
        raise ValueError("Pass --ratings to fit a model, or --load to use a saved one.")
    if args.load and args.model:
        raise ValueError("--model cannot be combined with --load, whose file determines the model.")
    if args.diversify is not None and not 0 <= args.diversify <= 1:
        raise ValueError(f"--diversify must be between 0 and 1, not {args.diversify}.")
    for name in ("items", "exclude", "users"):
        check_required_option(args, f"{name}_column", required=name)


def _check_outputs(args: Namespace) -> None:
    """Reject an ``--out`` or ``--save`` that cannot be written, or that would replace another given file."""
    if args.out.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"--out must name a .csv or .parquet file, not {args.out}.")
    paths = {name: Path(path).resolve() for name, path in select_given_options(args, *INPUT_OPTIONS).items()}
    for name, given_path in select_given_options(args, "out", "save").items():
        path = given_path.expanduser().resolve()
        if (path.exists() and not path.is_file()) or not path.parent.is_dir() or not is_writable(path.parent):
            raise ValueError(f"--{name} must name a file in an existing, writable directory, not {path}.")
        for other_name, other in paths.items():
            if path == other or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"--{name} would overwrite the file of --{other_name}, {path}.")
        paths[name] = path
