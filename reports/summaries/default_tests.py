"""The summaries of the models behind the default Bayes factor tests."""

from typing import TYPE_CHECKING

import numpy as np

from bayeszoo.inference.core.model import Posterior, Summary

if TYPE_CHECKING:
    from bayeszoo.models.linear_effects import LinearEffects
    from bayeszoo.models.t_test import TTest


def summarize_t_test(posterior: Posterior[TTest]) -> Summary:
    """Report the mean or the mean difference, and the effect size δ, with 95% intervals."""
    model = posterior.model
    metrics = {"t": model.contrast.t_statistic, "coefficients": model.coefficients}
    if not model.scale:
        return Summary(f"The {model.estimand} is fixed at {model.mu:g}.", metrics)
    estimates = {
        name: f"{mean} (95% interval {low} to {high})"
        for name, mean, low, high in model.build_coefficient_table().rows
    }
    sentence = (
        f"Given an effect, the {model.estimand} is {estimates[model.estimand]}, "
        f"and its size δ is {estimates['δ']}."
    )
    return Summary(sentence, metrics)


def summarize_linear_effects(posterior: Posterior[LinearEffects]) -> Summary:
    """Compare the noise sd with the response's marginal sd."""
    model = posterior.model
    noise_sd = np.exp(posterior.moments["log_sigma"].mean)
    response_name = model.design.formula.response
    sentence = (
        f"“{response_name}” scatters about the model “{model.name}” with an sd of {noise_sd:.3g}, "
        f"against {model.response.std(ddof=1):.3g} about its mean."
    )
    return Summary(sentence, {"response": response_name, "coefficients": model.coefficients})
