"""CPU time of each NumPy implementation beside the default, which uses the PyMC graph.

Each call is on a new model, with caches warm, as in a user's second run. The audit does the same
for the samplers.
"""

from time import process_time

import numpy as np
from printing import format_number, print_header, print_row

import bayeszoo as bz
from bayeszoo.inference.core.draws import flatten_draws
from bayeszoo.models.registry import ZOO, get_model_class

METHODS, DRAWS = ("compute_log_likelihood", "sample_prior", "simulate_observations"), 1000


def time_method(owner: type, method: str, name: str, arguments: tuple) -> float:
    for _ in range(2):
        model, start = get_model_class(name).example(), process_time()
        getattr(owner, method)(model, *arguments)
    return process_time() - start


def main() -> None:
    print_header("Model", *(f"`{method}`, ms" for method in METHODS))
    for name in ZOO:
        model_type, rng = get_model_class(name), np.random.default_rng(0)
        model = model_type.example()
        draws = model.add_derived_variables(
            flatten_draws(bz.fit(model, DRAWS // 4).draws, DRAWS), rng
        )
        rows, cells = np.arange(model.n), []
        calls = (draws, rows), (DRAWS, rng), (draws, rows, rng)
        for method, arguments in zip(METHODS, calls, strict=True):
            if getattr(model_type, method) is getattr(bz.Model, method):
                cells.append("none")
                continue
            times = (
                time_method(owner, method, name, arguments) for owner in (model_type, bz.Model)
            )
            cells.append(" / ".join(format_number(1000 * item) for item in times))
        print_row(name, *cells)


if __name__ == "__main__":
    main()
