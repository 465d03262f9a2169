"""`bayeszoo cluster`: fit a Gaussian mixture to a table, and write each row's cluster."""

from argparse import Namespace

from bayeszoo.cli.output import Output
from bayeszoo.cli.table_analysis import analyse_table_model, get_output_stem, read_training_table
from bayeszoo.io.selection import select_features
from bayeszoo.models.analysis.clusters import clusters
from bayeszoo.models.finite_mixture import FiniteMixture
from bayeszoo.models.infinite_mixture import InfiniteMixture


def run_command(arguments: Namespace, output: Output) -> None:
    """Fit a mixture with `arguments.components` components, by default infinitely many."""
    table = read_training_table(arguments, output)
    selection = select_features(table, arguments.features, drop_missing=arguments.drop_missing)
    output.add_notes(*selection.notes)
    model: FiniteMixture | InfiniteMixture
    if arguments.components is None:
        model = InfiniteMixture(selection.X, spread=arguments.spread)
    else:
        model = FiniteMixture(selection.X, arguments.components, spread=arguments.spread)
    clusters_path = output.reserve_table_path(get_output_stem(arguments), "clusters")
    posterior = analyse_table_model(model, selection.row_numbers, arguments, output)
    assignments = clusters(posterior).round(2)
    assignments.insert(0, "row", selection.row_numbers)
    output.write_table("clusters", assignments, clusters_path)
