"""`bz.t_test`: the default Bayesian t-test, as a comparison of an effect with the null."""

from typing import Any

from bayeszoo.models.default_test_model import validate_prior_scale
from bayeszoo.models.default_tests.result import DefaultTest, ScaleParameter
from bayeszoo.models.t_test import DEFAULT_SCALE, TTest


class TTestResult(DefaultTest):
    """The result of `bz.t_test`."""

    @property
    def scale_parameter(self) -> ScaleParameter:
        return ScaleParameter("scale of the Cauchy prior", self.models["effect"].scale)

    @property
    def headline(self) -> str:
        """The Bayes factor of the favoured model, Student's t, and the estimated effect."""
        model = self.models["effect"]
        one_sided_effects = {"greater": "a positive effect", "less": "a negative effect"}
        effect = one_sided_effects.get(model.alternative, "an effect")
        factor = self.bayes_factor("effect", "null")
        if factor.log > 0:
            favoured = f"{effect} over the null"
        else:
            favoured = f"the null over {effect}"
            factor = factor.inverse
        contrast = model.contrast
        return (
            f"The data favour {favoured} by a Bayes factor of {factor}, which is {factor.strength} "
            f"on Jeffreys' scale; "
            f"t({contrast.degrees_of_freedom - 1}) = {contrast.t_statistic:.3g}. "
            f"{model.exact().answer()[0]}"
        )


def t_test(
    x: Any,
    y: Any = None,
    paired: bool = False,
    *,
    alternative: str = "two-sided",
    scale: float = DEFAULT_SCALE,
    mu: float = 0.0,
) -> TTestResult:
    """Run the default Bayesian t-test of one sample, two samples or pairs (Rouder et al. 2009).

    Args:
        x, y: One sample, or two with the same standard deviation. A difference is x − y.
        paired: Whether `x` and `y` are paired by position.
        alternative: "two-sided", or "greater" or "less" to restrict the sign of the effect.
        scale: The scale of the Cauchy prior on the effect size δ, in standard deviations.
        mu: The mean, or the difference, under the null.

    Returns:
        A Comparison of the models "effect" and "null", with `bayes_factor("effect", "null")`,
        `table()` and `methods()`.

    >>> result = bz.t_test([5.1, 6.3, 4.8, 7.0, 6.1, 5.9], [4.2, 5.0, 3.9, 5.2, 4.4])
    >>> round(result.bayes_factor("effect", "null").value, 2)
    4.51
    """
    scales = {"effect": validate_prior_scale("scale", scale), "null": 0.0}
    models = {
        name: TTest(x, y, paired, alternative=alternative, scale=model_scale, mu=mu)
        for name, model_scale in scales.items()
    }
    if y is None:
        kind = "One-sample"
    elif paired:
        kind = "Paired"
    else:
        kind = "Two-sample"
    prior_text = _describe_priors(models["effect"], kind)
    return TTestResult.from_models(
        models, null="null", title=f"{kind} t-test", prior_text=prior_text
    )


def _describe_priors(model: TTest, kind: str) -> str:
    """Describe the effect `model` and its null for the methods paragraph of a `kind` t-test."""
    offset = f"{model.mu:g} + " if model.mu else ""
    truncations = {"greater": ", cut to δ > 0", "less": ", cut to δ < 0"}
    truncation = truncations.get(model.alternative, "")
    is_two_sample = model.contrast.is_two_sample
    equal_variance = ", and both groups have the sd σ" if is_two_sample else ""
    nuisance_parameters = "the overall mean and σ" if is_two_sample else "σ"
    return (
        f"They are those of the default {kind.lower()} t-test (Rouder et al. 2009), in which the "
        f"{model.estimand} is {offset}σδ{equal_variance}. Under “null” δ is 0, and under “effect” "
        f"it has a Cauchy prior of scale {model.scale:.3g}{truncation}. Both have Jeffreys' prior "
        f"on {nuisance_parameters}."
    )
