"""The abstract interfaces of a model and of its posterior, which the workflow and reports use."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout, SamplerRun, flatten_draws
from bayeszoo.inference.core.expectations import Expectation, Moments, build_scalar_expectations
from bayeszoo.inference.core.results import Estimator, PointEstimate
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.errors import InputError, NoExactAnswerError
from bayeszoo.inference.utils.arguments import create_rng, validate_integer

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

    from bayeszoo.inference.core.check_result import Check
    from bayeszoo.inference.core.graph import Graph

MAX_STORED_OBSERVATIONS = 10**6
"""Above this many observations, a DataTree omits the observed data to save memory."""
REFERENCE_DRAW_COUNT = 2000
"""The size of an exact posterior's fixed sample, which is enough for figures."""


class Summary(NamedTuple):
    """A posterior's result as text, and as JSON-serializable metrics by name."""

    sentence: str
    metrics: dict[str, Any]


class Model[Solution: Exact](ABC):
    """A PyMC model together with its exact posterior.

    A subclass implements `build` and, if the exact posterior is known, `solve`. Everything else is
    derived from the PyMC graph, and is overridden only for speed or for clearer descriptions. To be
    saved, a model stores each argument of its constructor in an attribute of the same name.

    >>> class Mean(bz.Model):
    ...     def build(self):
    ...         pm.Normal("y", pm.Normal("mu"), observed=[0.3, 0.9])
    >>> Mean().n
    2
    """

    title = "Model"
    zoo_name: str | None = None
    """A built-in model's key in the registry, by which reports dispatch. None for a user's model.

    The class object cannot be the key: running a model's file defines it again in `__main__`.
    """
    rows_name = "rows"
    """The plural noun for the observations, in labels and messages."""
    coords: Mapping[str, Sequence[Any]] = {}
    """The labels of the dims that `build` uses."""
    features: Sequence[str] = ()
    """The columns that `predict` needs, if any."""
    step: str | None = None
    """The name of a PyMC step method, such as "Slice". None lets PyMC choose."""
    tune = 1000
    """The default number of warm-up draws in each chain."""
    longest_chain = np.inf
    """The maximum draws per chain of a default fit, which take about a minute.

    `bz.fit` also extrapolates from it, to reject a fit that would take many hours.
    """
    no_gradient: str | None = None
    """The reason why gradient-based methods do not apply, or None if they do."""
    rules_out_data = False
    """Whether an observation can have likelihood 0, which invalidates importance-sampled LOO."""

    @abstractmethod
    def build(self) -> None:
        """Add the priors and the likelihood to the `pm.Model` in context."""

    def solve(self) -> Solution:
        """Compute the exact posterior. Users call `exact`, which caches the result."""
        raise NoExactAnswerError("none is known for this model")

    @cached_property
    def graph(self) -> Graph:
        """The PyMC graph. It is built on first use, because importing PyMC takes seconds."""
        import pymc as pm

        from bayeszoo.inference.core.graph import Graph

        with pm.Model(coords=self.coords, model=None) as model:
            self.build()
        return Graph(model)

    @property
    def pymc(self) -> pm.Model:
        """The model as an ordinary `pm.Model`."""
        return self.graph.model

    @property
    def graph_changed(self) -> bool:
        """Whether `pymc` was modified after `build`, which invalidates the NumPy methods."""
        return "graph" in vars(self) and self.graph.changed

    def exact(self) -> Solution:
        """Return the exact posterior, or raise NoExactAnswerError if there is none."""
        if isinstance(self._exact, NoExactAnswerError):
            raise NoExactAnswerError(str(self._exact))
        return self._exact

    def find_exact(self) -> Solution | None:
        """Return the exact posterior, or None if there is none."""
        return None if isinstance(self._exact, NoExactAnswerError) else self._exact

    @cached_property
    def _exact(self) -> Solution | NoExactAnswerError:
        try:
            return self.solve()
        except NoExactAnswerError as error:  # cached too, because failing can take seconds
            return NoExactAnswerError(str(error))

    @cached_property
    def n(self) -> int:
        """The number of observations."""
        return len(self.observed())

    @cached_property
    def layout(self) -> Layout:
        """The variables that identify a draw, with their shapes and labels."""
        return self.graph.layout

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute the scalars that are checked and plotted: by default, every entry of a draw."""
        return self.layout.compute_scalars(draws)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Return `draws` extended by the variables of the PyMC graph that `layout` omits."""
        return draws

    def sample_chains(
        self, lengths: Iterable[int], chains: int, rng: np.random.Generator, tune: int, cores: int
    ) -> Iterator[SamplerRun]:
        """Yield the MCMC draws after `tune` warm-up draws, for each increasing chain length."""
        return self.graph.sample_chains(self.layout, lengths, chains, rng, tune, cores, self.step)

    def observed(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the observed values at the indices `rows`, or all of them."""
        return self.graph.observed[slice(None) if rows is None else rows]

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the features at the indices `rows`, against which residuals are tested."""
        return {}

    def get_observations(self) -> Observations:
        """Return the data in the form that `bz.compare` uses to test that models share them."""
        return self.graph.observations

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        """Compute the pointwise log likelihood, with `rows` on the last axis."""
        return self.graph.compute_log_likelihood(draws, rows)

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        """Draw `count` independent samples of the variables in `layout` from the prior."""
        return self.graph.sample_prior(count, rng)

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Simulate observations for each draw, in the shape of `observed(rows)`."""
        return self.graph.simulate_observations(draws, rows, rng)

    def predict(self, draws: Draws, X: Any = None) -> Any:
        """Compute the mean of a new observation at `X`, averaged over `draws`."""
        return self.graph.predict(draws, X)

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        """Sample a new observation at `X` for each of the `count` draws, or its mean if `mean`."""
        if type(self).predict is not Model.predict:
            raise InputError(f"{self.title} gives no intervals for its predictions")
        return self.graph.sample_predictive(draws, X, count, rng, mean)

    def find_modes(self, draws: Draws) -> tuple[PointEstimate, PointEstimate] | None:
        """Return the MAP and maximum-likelihood estimates, or None to optimize the graph."""
        return None

    def estimators(self) -> Mapping[str, Estimator | None]:
        """Return the evidence estimators by name, in order of preference. None uses the graph."""
        return {"automatic": None, "bridge": None}

    def get_state(self) -> dict[str, Any]:
        """Return the arrays and JSON values from which `from_state` rebuilds the model.

        By default these are the attributes that are named after the constructor's parameters.
        """
        names = list(inspect.signature(type(self)).parameters)
        missing_names = [name for name in names if name not in vars(self)]
        if missing_names:
            raise InputError(f"{self.title} must keep its arguments {missing_names} as attributes")
        state = {name: vars(self)[name] for name in names}
        for name, value in state.items():
            if value is not None and np.asarray(value).dtype == object:
                raise InputError(f"{name} is not made of numbers or text, so it cannot be saved")
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild a model from the result of `get_state`."""
        return cls(**state)

    def with_observed(self, y: np.ndarray) -> Self:
        """Return a model with the same predictors, priors and scaling, and the observations `y`."""
        state = self.get_state()
        if "y" not in state:
            raise InputError(f"{self.title} has no argument y, to take new observations")
        return self.from_state(state | {"y": y})

    def describe_settings(self) -> dict[str, str]:
        """Describe the data and the priors, as a mapping from label to text."""
        return {"observations": f"{self.n:,}"} | self.graph.describe_settings()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached graph and exact posterior, which a worker process can recompute."""
        return {key: value for key, value in vars(self).items() if key not in ("graph", "_exact")}

    @property
    def description(self) -> str:
        """The settings on one line."""
        return "; ".join(f"{key}: {value}" for key, value in self.describe_settings().items())

    def __repr__(self) -> str:
        return f"<{self.title} ({self.description})>"


type AnyModel = Model[Exact]
M_co = TypeVar("M_co", bound=Model, covariant=True)


class Posterior(ABC, Generic[M_co]):  # noqa: UP046 (the new syntax would infer it invariant)
    """The interface that a fit and an exact posterior share."""

    model: M_co

    @property
    @abstractmethod
    def draws(self) -> Draws:
        """NumPy arrays, with leading axes (chain, draw)."""

    @property
    @abstractmethod
    def source(self) -> str:
        """The origin of the draws, for a legend."""

    @property
    @abstractmethod
    def moments(self) -> dict[str, Moments]:
        """The mean and sd of each of the model's scalars."""

    @abstractmethod
    def predict(self, X: Any = None) -> Any:
        """Compute the posterior predictive mean at `X`: for labels, P(positive label)."""

    @property
    def checks(self) -> dict[str, Check]:
        """The check of each sampler that was run, by its name."""
        return {}

    @cached_property
    def scalars(self) -> Draws:
        """The quantities that are checked and plotted, each of shape (chain, draw)."""
        return self.model.compute_scalars(self.draws)

    def thin_draws(self, max_count: int = 1000) -> Draws:
        """Return at most `max_count` evenly spaced draws, along one leading axis."""
        return flatten_draws(self.draws, max_count)

    @property
    def best(self) -> Posterior:
        """The exact posterior if the model has one, and otherwise this one."""
        return self.model.find_exact() or self

    def answer(self) -> Summary:
        """Summarize the exact posterior if the model has one, and otherwise this one."""
        from bayeszoo.reports.summaries.dispatch import summarize_posterior

        return summarize_posterior(self.best)


class Exact(Posterior[AnyModel]):
    """A model's exact posterior, from `model.exact()`.

    It has `log_evidence`, `moments`, `predict(X)` and `sample(draws)`. To write one, use
    `bz.ClosedForm`, or subclass this.

    >>> round(bz.Coin("1011001").exact().moments["mu"].mean, 4)
    0.5556
    """

    source = "exact draws"
    log_evidence: float
    error = 0.0
    """The numerical standard error of `log_evidence`, where it comes from quadrature."""
    relative_error = 0.0
    """The numerical standard error of each expectation, in posterior sds of its function."""

    @property
    @abstractmethod
    def accuracy(self) -> float:
        """The posterior mean of the log likelihood."""

    @property
    def accuracy_error(self) -> float:
        """The numerical standard error of `accuracy`."""
        return self.error

    @abstractmethod
    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Evaluate each named scalar's marginal distribution function at its `points`."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Draw `count` independent samples of the layout's variables, along one leading axis."""

    def build_predictive_expectations(self) -> list[Expectation]:
        """Build the predictive expectations that `bz.check` compares with a sampler's."""
        return []

    def compute_log_loo(self, rows: np.ndarray) -> np.ndarray | None:
        """Compute the leave-one-out log predictive density of `rows`, or None if unknown."""
        return None

    def compute_log_evidence_path(self, counts: np.ndarray) -> np.ndarray:
        """Compute the log evidence of the first k observations, for each k in `counts`."""
        raise InputError(f"{self.model.title} has no evidence observation by observation")

    @cached_property
    def draws(self) -> Draws:
        """A fixed sample, as one chain. Figures and checks take their ranges from it."""
        draws = self.draw(REFERENCE_DRAW_COUNT, create_rng(0))
        return {name: values[None] for name, values in draws.items()}

    @cached_property
    def expectations(self) -> list[Expectation]:
        """Everything that `bz.check` compares: means, sds, quantiles and predictions."""
        scalar_expectations = build_scalar_expectations(
            self.model.compute_scalars, self.moments, self.scalars, self.cdf
        )
        return scalar_expectations + self.build_predictive_expectations()

    def sample(self, draws: int = 4000, seed: int | None = 0) -> DataTree:
        """Draw `draws` independent samples, as one chain of an ArviZ DataTree."""
        rng = create_rng(seed)
        samples = self.draw(validate_integer("draws", draws, minimum=1), rng)
        chain = {name: values[None] for name, values in samples.items()}
        return to_datatree(self.model, chain, rng)

    def __repr__(self) -> str:
        return f"<Exact posterior of {self.model!r}, log evidence {self.log_evidence:.6f}>"


def to_datatree(model: Model, draws: Draws, rng: np.random.Generator | None = None) -> DataTree:
    """Convert `draws`, with leading axes (chain, draw), to a DataTree with the observed data.

    If `rng` is passed, the model's derived variables are added too.
    """
    if rng is not None:
        draws = model.add_derived_variables(draws, rng)
    observed = model.observed() if model.n <= MAX_STORED_OBSERVATIONS else None
    return model.layout.to_datatree(draws, observed)
