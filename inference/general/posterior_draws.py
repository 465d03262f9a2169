"""Conversion of an estimator's points to ArviZ draws in the model's variables."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arviz_base import dict_to_dataset
from xarray import DataTree

from bayeszoo.inference.core.draws import validate_variable_names
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.general.parameterization import use_estimator_settings
from bayeszoo.inference.general.space.coordinates import Space, Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.pymc_compat.graphs import build_batch_interpreter, is_random
from bayeszoo.inference.pymc_compat.private_api import coords_and_dims_for_inferencedata

RETURNED_CHAIN_COUNT = 4


class LazyDraws(partial[DataTree]):
    """Computes draws when called. Pickles as the draws, since a compiled density cannot pickle."""

    def __reduce__(self) -> tuple[type, tuple[Callable[[], DataTree]]]:
        try:
            return partial, (self().copy,)
        except InputError as error:  # the evidence is valid even if its draws are unavailable
            return partial, (partial(_raise_input_error, str(error)),)


def _raise_input_error(message: str) -> NoReturn:
    raise InputError(message)


class DrawConverter:
    """Builds the `DataTree` of draws of `model`. `data` maps each data group to its arrays."""

    def __init__(self, model: pm.Model, space: Space, data: dict[str, Values]) -> None:
        self.space = space
        self.data = data
        self.coords, self.dims = coords_and_dims_for_inferencedata(model)
        tensors = [
            variable
            for variable in model.deterministics
            if isinstance(variable.type, pt.TensorType)
        ]
        self.deterministics = {
            variable.name: graph
            for variable, graph in zip(tensors, space.bind_variables(tensors), strict=True)
            if not is_random(graph)
        }

    @use_estimator_settings()
    def build_datatree(self, target: Target, get_chains: Callable[[], np.ndarray]) -> DataTree:
        """Decode the chains of `get_chains()`, concatenated into `RETURNED_CHAIN_COUNT` chains.

        The chains have shape (chain, draw, column), in the coordinates of `target`.
        """
        free_names = [block.name for block in self.space.blocks]
        validate_variable_names([*free_names, *self.deterministics])
        values = target.decode_points(np.concatenate(get_chains()))
        if self.deterministics:
            placeholders = self.space.placeholders
            evaluate_deterministics = build_batch_interpreter(
                list(placeholders.values()), list(self.deterministics.values())
            )
            results = evaluate_deterministics(*(values[rv.name] for rv in placeholders))
            values |= zip(self.deterministics, results, strict=True)
        posterior = {
            name: np.array(draws).reshape(RETURNED_CHAIN_COUNT, -1, *draws.shape[1:])
            for name, draws in values.items()
        }
        build_dataset = partial(dict_to_dataset, coords=self.coords, dims=self.dims)
        data_groups = {
            group: build_dataset(arrays, sample_dims=[]) for group, arrays in self.data.items()
        }
        return DataTree.from_dict({"posterior": build_dataset(posterior), **data_groups})
