"""The summaries of the regressions."""

from typing import TYPE_CHECKING

from bayeszoo.inference.core.model import Posterior, Summary
from bayeszoo.inference.utils.display import format_significant
from bayeszoo.models.unions import Regression

if TYPE_CHECKING:
    from bayeszoo.models.linear_regression import LinearRegression

MIN_RELATIVE_SD = 1e-6
"""A smaller posterior sd of the noise is rounding error in a fixed value, and is not shown."""


def summarize_regression(posterior: Posterior[Regression]) -> Summary:
    """Compare the noise sd with the response's marginal sd, in the response's units."""
    model = posterior.model
    data = model.data
    if exact := model.find_exact():
        scaled_mean, scaled_sd = exact.noise
    else:
        noise_draws = model.prior.get_noise_sd(posterior.draws)
        scaled_mean = noise_draws.mean()
        scaled_sd = noise_draws.std()
    noise_mean = float(scaled_mean * data.y_scale)
    noise_sd = float(scaled_sd * data.y_scale)
    noise_text = format_significant(noise_mean, 3)
    if noise_sd > MIN_RELATIVE_SD * noise_mean:
        noise_text += f" ± {format_significant(noise_sd, 2)}"
    response_sd = data.y_scale * data.targets.std()
    sentence = (
        f"“{data.response}” scatters about the fitted function with an sd of {noise_text}, "
        f"against {format_significant(response_sd, 3)} about its mean."
    )
    metrics = {
        "response": data.response,
        "features": model.features,
        "noise_mean": noise_mean,
        "noise_sd": noise_sd,
    }
    return Summary(sentence, metrics)


def summarize_linear_regression(posterior: Posterior[LinearRegression]) -> Summary:
    """Add the degree and the exact coefficients to the metrics of `summarize_regression`."""
    model = posterior.model
    summary = summarize_regression(posterior)
    coefficients = {
        name: coefficient._asdict()
        for name, coefficient in model.exact().coefficient_table().items()
    }
    metrics = {"degree": model.degree, "coefficients": coefficients}
    return Summary(summary.sentence, summary.metrics | metrics)
