"""Selection of the summary for a posterior's model."""

from pkgutil import resolve_name

from bayeszoo.inference.core.model import Posterior, Summary

SUMMARY_FUNCTIONS = {
    "Coin": "coin:summarize_coin",
    "HardClassifier": "classifiers:summarize_hard_classifier",
    "NoisyClassifier": "classifiers:summarize_noisy_classifier",
    "LogisticClassifier": "classifiers:summarize_logistic_classifier",
    "GPClassifier": "classifiers:summarize_probit_classifier",
    "NetworkClassifier": "classifiers:summarize_probit_classifier",
    "AveragedClassifier": "averaged:summarize_averaged_classifier",
    "LinearRegression": "regressions:summarize_linear_regression",
    "GPRegression": "regressions:summarize_regression",
    "NetworkRegression": "regressions:summarize_regression",
    "FiniteMixture": "mixtures:summarize_mixture",
    "InfiniteMixture": "mixtures:summarize_infinite_mixture",
    "TTest": "default_tests:summarize_t_test",
    "LinearEffects": "default_tests:summarize_linear_effects",
}
"""From `Model.zoo_name` to "module:function". Only the module that is needed gets imported."""
MAX_LISTED_SCALARS = 4
"""The length of the list in the generic sentence."""


def summarize_posterior(posterior: Posterior) -> Summary:
    """Summarize `posterior` with its model's function, or by its moments if there is none."""
    function_path = SUMMARY_FUNCTIONS.get(posterior.model.zoo_name or "")
    if function_path is None:
        return summarize_moments(posterior)
    return resolve_name(f"bayeszoo.reports.summaries.{function_path}")(posterior)


def summarize_moments(posterior: Posterior) -> Summary:
    """List the posterior mean and sd of the first scalars. The metrics contain every mean."""
    entries = [
        f"{name} = {moments.mean:.4g} ± {moments.sd:.2g}"
        for name, moments in posterior.moments.items()
    ]
    listing = ", ".join(entries[:MAX_LISTED_SCALARS])
    if len(entries) > MAX_LISTED_SCALARS:
        listing += f", and {len(entries) - MAX_LISTED_SCALARS:,} more"
    means = {name: moments.mean for name, moments in posterior.moments.items()}
    return Summary(f"Posterior means and sds: {listing}.", {"means": means})
