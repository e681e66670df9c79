"""Converters for command-line arguments, and the options of every command that reads ratings."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from sociolab._files import require_file


def parse_file_path(text: str) -> str:
    """Return the absolute path of an existing file."""
    try:
        return str(require_file(text))
    except FileNotFoundError as error:
        raise ArgumentTypeError(str(error)) from None


def parse_count(text: str, minimum: int = 1) -> int:
    """Return an integer of at least ``minimum``."""
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"must be an integer of at least {minimum}, not {text!r}")
    return int(text)


def parse_assignment(text: str) -> tuple[str, str]:
    """Split ``NAME=VALUE``."""
    name, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"{text!r} has no = between the name and the value")
    return name.strip(), value


def parse_event_weight(text: str) -> tuple[str, float]:
    """Split ``TYPE=WEIGHT``."""
    event_type, weight = parse_assignment(text)
    try:
        return event_type, float(weight)
    except ValueError:
        raise ArgumentTypeError(f"the weight of {event_type!r} must be a number, not {weight!r}") from None


FILE_OPTION: dict[str, Any] = {"type": parse_file_path, "metavar": "FILE"}
ASSIGNMENT_OPTION: dict[str, Any] = {"type": parse_assignment, "action": "append", "default": []}


def add_rating_arguments(parser: ArgumentParser) -> None:
    """Add ``--ratings``, ``--friends`` and the options that control how they are read."""
    column_option: dict[str, Any] = ASSIGNMENT_OPTION | {"metavar": "NAME=COLUMN"}
    add = parser.add_argument_group("ratings", "COLUMN is a heading, or a position from 0.").add_argument
    add("--ratings", help="user, item, rating or event and, if you have it, timestamp", **FILE_OPTION)
    add("--friends", help="user, friend and, if you have them, weight and timestamp", **FILE_OPTION)
    weight_option: dict[str, Any] = ASSIGNMENT_OPTION | {"type": parse_event_weight, "metavar": "TYPE=WEIGHT"}
    add("--event-weight", help="for each event type, as in view=1; negative for a dislike", **weight_option)
    add("--rating-column", help="of --ratings, as in rating=stars", **column_option)
    add("--friend-column", help="of --friends, as in weight=2", **column_option)

    add = parser.add_argument_group("reading", "For files that can be read in two ways.").add_argument
    add("--encoding", metavar="NAME", help="of text files, as in cp1250; default: detected")
    add("--decimal", choices=(".", ","), metavar="CHARACTER", help="the decimal separator: . or ,")
    add("--date-format", metavar="FORMAT", help="of timestamps, as in %%d/%%m/%%Y")
    add("--rating-lists", action="store_true", help="each row of --ratings is a user and their items")
    add("--friend-lists", action="store_true", help="each row of --friends is a user and their friends")
    add("--match-ids", choices=("exact", "normalized"), help="whether 7 and 007 in the two files differ")


def get_rating_options(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of ``SocialRatings.read``, or none without ``--ratings``."""
    check_required_option(args, "friends", "rating_column", "rating_lists", required="ratings")
    check_required_option(args, "event_weight", "decimal", "date_format", required="ratings")
    check_required_option(args, "friend_column", "friend_lists", "match_ids", required="friends")
    if not args.ratings:
        return {}
    options = select_given_options(args, "ratings", "friends", "rating_lists", "friend_lists")
    options |= select_given_options(args, "encoding", "decimal", "date_format", "match_ids")
    mappings = select_given_options(args, "rating_column", "friend_column", "event_weight")
    for name, assignments in mappings.items():
        options[f"{name}s"] = dict(assignments)
    return options


def select_given_options(args: Namespace, *names: str) -> dict[str, Any]:
    """Return the values of the options in ``names`` that are set."""
    return {name: getattr(args, name) for name in names if getattr(args, name)}


def check_required_option(args: Namespace, *names: str, required: str) -> None:
    """Raise ValueError if an option in ``names`` is set and the option ``required`` is not."""
    for name in names:
        if getattr(args, name) and not getattr(args, required):
            raise ValueError(f"--{name.replace('_', '-')} needs --{required}.")
