"""The argument parser of every subcommand. It imports no numerical library."""

from argparse import ArgumentParser
from pathlib import Path

from bayeszoo.cli.options import (
    Parser,
    build_common_options,
    build_table_options,
    parse_export_path,
    parse_name_list,
    parse_noise,
    parse_number_pair,
)


def build_parser() -> ArgumentParser:
    """Build the `bayeszoo` parser, which stores the subcommand's name in `command`."""
    parser = Parser(
        prog="bayeszoo",
        description="Bayesian models with exact answers, and MCMC that is checked against them.",
        epilog=(
            "Exit status: 0, 1 for a failed check or an untrustworthy evidence, 2 for bad input."
        ),
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    with_sampling = build_common_options()
    without_sampling = build_common_options(include_sampling=False)
    tables = build_table_options()

    def add_command(name: str, summary: str, *parents: Parser) -> ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, parents=parents)

    add_command("lectures", "reproduce both lectures as an offline site", with_sampling)
    _add_coin_arguments(
        add_command(
            "coin", "learn a coin's bias, or compare hypotheses about it", tables, with_sampling
        )
    )
    _add_classify_arguments(
        add_command("classify", "learn a label from a table", tables, with_sampling)
    )
    _add_regress_arguments(
        add_command("regress", "learn a numeric column from a table", tables, with_sampling)
    )
    _add_cluster_arguments(
        add_command("cluster", "fit a Gaussian mixture to a table", tables, with_sampling)
    )
    _add_effects_arguments(
        add_command(
            "effects", "default Bayes factors for a regression or an ANOVA", tables, with_sampling
        )
    )
    _add_predict_arguments(
        add_command("predict", "predict new rows from a saved fit", tables, without_sampling)
    )
    _add_evidence_arguments(
        add_command(
            "evidence", "the evidence of PyMC models, and their comparison", without_sampling
        )
    )
    _add_audit_arguments(
        add_command("audit", "score samplers against the zoo's exact answers", without_sampling)
    )
    return parser


def _add_coin_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="TOSSES|FILE",
        help="tosses such as 1011001 or HTHH, counts such as 7/10, or a table",
    )
    parser.add_argument("--column", help="the table's column of tosses")
    parser.add_argument("--counts", metavar="COLUMN", help="the column of each row's frequency")
    parser.add_argument("--positive", metavar="VALUE", help="the value that counts as heads")
    parser.add_argument(
        "--prior",
        type=parse_number_pair,
        action="append",
        metavar="A,B",
        help="a Beta prior (default: 1,1); repeat it to compare priors",
    )
    parser.add_argument("--fair", action="store_true", help="compare with a fair coin")
    parser.add_argument("--save", type=Path, metavar="FILE.nc", help="save the fit")


def _add_classify_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="the table")
    parser.add_argument(
        "--label", required=True, metavar="COLUMN", help="the column with two or more classes"
    )
    _add_features_argument(parser, "the other columns, including categorical ones")
    parser.add_argument(
        "--positive", metavar="VALUE", help="of two classes, the positive (default: the greater)"
    )
    parser.add_argument(
        "--model",
        choices=["average", "logistic", "line", "gp", "network"],
        help="default: logistic regression and Neal's line, averaged by their evidence",
    )
    parser.add_argument(
        "--noise",
        type=parse_noise,
        metavar="learn|0|0.1",
        help=(
            "the probability that a label is flipped; without --model it selects Neal's line, "
            "the hard one at 0"
        ),
    )
    parser.add_argument(
        "--radius",
        type=float,
        help="the line's greatest distance from the origin (default: that of the furthest row)",
    )
    parser.add_argument(
        "--no-standardize", action="store_true", help="keep the features' units and origin"
    )
    _add_predict_and_save_arguments(parser)


def _add_regress_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="the table")
    parser.add_argument("--response", required=True, metavar="COLUMN", help="the column to predict")
    _add_features_argument(parser, "the other columns, including categorical ones")
    parser.add_argument(
        "--model", choices=["linear", "gp", "network"], default="linear", help="default: linear"
    )
    parser.add_argument(
        "--degree",
        type=int,
        action="append",
        help="of the linear model's polynomial (default: 1); repeat it to compare degrees",
    )
    parser.add_argument("--width", type=int, help="the network's hidden units")
    _add_predict_and_save_arguments(parser)


def _add_cluster_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="the table")
    _add_features_argument(parser, "the numeric columns")
    parser.add_argument("--components", type=int, metavar="K", help="default: infinitely many")
    parser.add_argument(
        "--spread", type=float, help="a cluster's typical sd, in column sds (default: learned)"
    )
    _add_predict_and_save_arguments(parser)


def _add_effects_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="the table, with one observation per row")
    parser.add_argument(
        "formula", help='such as "y ~ a * b + (1|id)"; C(a) reads numbers as a factor'
    )
    parser.add_argument(
        "--keep",
        type=parse_name_list,
        default=[],
        metavar="A,B",
        help="terms to keep in every model",
    )
    parser.add_argument(
        "--matched", action="store_true", help="take inclusion factors across matched models"
    )
    for kind, default in {"fixed": 0.5, "random": 1, "covariate": 0.354}.items():
        parser.add_argument(
            f"--{kind}-scale", type=float, metavar="R", help=f"of the prior (default: {default})"
        )
    parser.add_argument(
        "--table", type=parse_export_path, metavar="FILE", help="save the models: .md, .tex or .csv"
    )
    parser.add_argument(
        "--inclusion",
        type=parse_export_path,
        metavar="FILE",
        help="save the terms, in the same way",
    )


def _add_predict_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FILE.nc", help="a fit written by --save")
    parser.add_argument("predict", metavar="FILE", help="the table of new rows")


def _add_evidence_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="MODEL.py",
        help=(
            "a file that defines a model, or a function model(); select one of several as "
            "FILE.py:NAME"
        ),
    )
    parser.add_argument(
        "--target-error", type=float, metavar="NATS", help="sample until this standard error"
    )
    parser.add_argument(
        "--max-seconds",
        type=float,
        help="time limit per model; gives the best estimate that has passed its diagnostics",
    )
    parser.add_argument(
        "--potentials", choices=["likelihood", "prior"], help="what a pm.Potential is part of"
    )


def _add_audit_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "samplers",
        nargs="*",
        metavar="SAMPLER",
        help="bayeszoo (the default), nuts, nutpie, slice, smc, advi, all, or FILE.py:FUNCTION",
    )
    parser.add_argument(
        "--models",
        type=parse_name_list,
        metavar="A,B",
        help="class names, such as Coin (default: all)",
    )
    parser.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each run (default: 120)"
    )
    parser.add_argument("--jobs", type=int, default=1, help="parallel runs (default: 1)")


def _add_features_argument(parser: ArgumentParser, default_description: str) -> None:
    parser.add_argument(
        "--features", type=parse_name_list, metavar="A,B", help=f"default: {default_description}"
    )


def _add_predict_and_save_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--predict", metavar="FILE", help="a table of new rows to predict")
    parser.add_argument(
        "--save", type=Path, metavar="FILE.nc", help="save the fit, for bayeszoo predict"
    )
