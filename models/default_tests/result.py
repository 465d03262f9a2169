"""The base class of the default tests' results: a Comparison that can rescale its priors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.workflow.compare import Comparison
from bayeszoo.inference.workflow.compare.table import FactorTable
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.inference.workflow.sensitivity import Sensitivity, sensitivity
from bayeszoo.models.default_test_model import validate_prior_scale

DEFAULT_SCALE_MULTIPLIERS = [2 ** (step / 2) for step in range(-4, 5)]  # from ¼ to 4
MAX_SENSITIVITY_MODELS = 4  # besides the null; as many as a Sensitivity displays


class ScaleParameter(NamedTuple):
    """The quantity that `DefaultTest.sensitivity` varies, and its current value."""

    label: str
    value: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DefaultTest(Comparison):
    """A comparison of models with default priors. `notes` are warnings about misspecification."""

    models: Mapping[str, Any]
    null: str
    title: str
    notes: tuple[str, ...] = ()

    @classmethod
    def from_models(cls, models: Mapping[str, Any], seed: int = 0, **fields: Any) -> Self:
        """Compute the evidence of each of `models`. `fields` are passed to the constructor."""
        with limit_blas_threads():
            items = track_progress(
                models.items(), "Computing the evidences", len(models), "use fewer terms"
            )
            evidences = {name: evidence(model, seed=seed) for name, model in items}
        return cls(models=models, evidences=evidences, seed=seed, factors_only=True, **fields)

    @property
    def best_alternative(self) -> str:
        """The name of the most probable model other than the null."""
        return next(name for name in self.ranking if name != self.null)

    @property
    def scale_parameter(self) -> ScaleParameter:
        """The quantity that `sensitivity` varies."""
        return ScaleParameter("multiple of the fixed terms' prior scales", 1.0)

    def sensitivity(self, values: Iterable[float] | None = None) -> Sensitivity:
        """Compute the four best models' Bayes factors over the null, under rescaled priors.

        Args:
            values: For a t-test, scales of the Cauchy prior. For a formula, multiples of
                `fixed_scale` and `covariate_scale` together. By default they range from a quarter
                of the current value to four times it.
        """
        label, current_value = self.scale_parameter
        alternatives = [name for name in self.ranking if name != self.null]
        names = [*alternatives[:MAX_SENSITIVITY_MODELS], self.null]

        def build_comparison(value: float) -> Comparison:
            multiplier = validate_prior_scale(
                f"each value over {current_value:.3g}", value / current_value
            )
            models = {name: self.models[name].with_scaled_prior(multiplier) for name in names}
            evidences = {
                name: self.evidences[name] if multiplier == 1 else evidence(model, seed=self.seed)
                for name, model in models.items()
            }
            return Comparison(models, evidences, seed=self.seed, null=self.null, factors_only=True)

        if values is None:
            values = [current_value * multiplier for multiplier in DEFAULT_SCALE_MULTIPLIERS]
        with limit_blas_threads():
            return sensitivity(build_comparison, values, label=label)

    @property
    def term_tables(self) -> list[FactorTable]:
        """The tables of inclusion Bayes factors for a report, if the models have terms."""
        return []
