"""`bayeszoo coin`: infer a coin's bias from tosses, or compare priors for it."""

import os
import re
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bayeszoo.cli.analysis import analyse_candidate_models, analyse_model
from bayeszoo.cli.options import get_table_options
from bayeszoo.cli.output import Output
from bayeszoo.inference.errors import InputError
from bayeszoo.models.coin import Coin

COUNTS_PATTERN = r"\s*(\d+)\s*/\s*(\d+)\s*"  # heads/tosses
SEQUENCE_PATTERN = r"[\dHTht\s,;{}\[\]]*"

type CoinFactory = Callable[..., Coin]
"""A constructor of Coin with the data bound, which takes the prior's parameters."""


def run_command(arguments: Namespace, output: Output) -> None:
    """Fit a coin for each --prior, and a fair one with --fair, and compare them if several."""
    create_coin = _read_tosses(arguments, output)
    coins = {}
    for alpha, beta in arguments.prior or [(1, 1)]:
        coin = create_coin(alpha, beta)
        coins[str(coin.prior)] = coin
    if arguments.fair:
        coins["fair coin"] = create_coin(bias=0.5)
    first_coin = next(iter(coins.values()))
    if len(coins) == 1:
        analyse_model(first_coin, "coin", arguments, output)
        return
    comparison = analyse_candidate_models(coins, "coin", arguments, output)
    heads_probability = comparison.predict()
    output.metrics |= {"p_heads": heads_probability, "positive": first_coin.positive}
    output.print_text(
        f"Averaged over the models, the probability of “{first_coin.positive}” next is "
        f"{heads_probability:.4g}."
    )


def _read_tosses(arguments: Namespace, output: Output) -> CoinFactory:
    """Read `arguments.data` as counts, a sequence of tosses or the path of a table."""
    data = arguments.data
    counts_match = re.fullmatch(COUNTS_PATTERN, data)
    if (counts_match or re.fullmatch(SEQUENCE_PATTERN, data)) and not arguments.column:
        if arguments.positive is not None:
            raise InputError("--positive is for tables; in typed tosses, 1 and H are heads")
        if counts_match:
            return partial(Coin.from_counts, *map(int, counts_match.groups()))
        return partial(Coin, data)
    # Path.exists would raise on a string that is too long for a file name.
    if data != "-" and not Path(data).suffix and not os.path.exists(data):  # noqa: PTH110
        raise InputError(
            f"{data[:60]!r} is neither a file nor tosses such as 1011001, HTHH or 7/10"
        )
    return _read_toss_table(arguments, output)


def _read_toss_table(arguments: Namespace, output: Output) -> CoinFactory:
    """Read the tosses, or the outcomes with their counts, from the table `arguments.data`."""
    # Imported here, since pandas and Arrow would slow down the command for typed tosses.
    from bayeszoo.io.reading import read_table
    from bayeszoo.io.tosses import select_tosses

    output.protect_inputs(arguments.data)
    names = [name for name in (arguments.column, arguments.counts) if name]
    selection = select_tosses(
        read_table(arguments.data, names, **get_table_options(arguments)),
        arguments.column,
        positive=arguments.positive,
        drop_missing=arguments.drop_missing,
        counts=arguments.counts,
    )
    output.add_notes(*selection.notes)
    is_heads = selection.y == selection.positive
    counts = selection.X["count"].to_numpy()
    if (counts == 1).all():
        return partial(Coin, is_heads, positive=selection.positive)
    heads_count = int(counts[is_heads].sum())
    toss_count = int(counts.sum())
    return partial(Coin.from_counts, heads_count, toss_count, positive=selection.positive)
