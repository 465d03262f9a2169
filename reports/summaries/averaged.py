"""The summary of the averaged classifier."""

from bayeszoo.inference.core.model import Posterior, Summary
from bayeszoo.models.averaged_classifier import AveragedClassifier
from bayeszoo.models.averaging.weights import MIN_PROBABILITY, MODEL_TITLES, ModelWeights

DATA_METRICS = ("positive", "classes", "features")
"""The metrics that are the same for every member."""


def summarize_averaged_classifier(posterior: Posterior[AveragedClassifier]) -> Summary:
    """Report the models' probabilities, followed by the summary of the most probable one."""
    model = posterior.model
    weights = model.average.weights
    summaries = {name: model.select_posterior(posterior, name).answer() for name in model.members}
    model_metrics = {
        name: {
            "probability": weights.probabilities[name],
            "log_evidence": evidence.log_evidence,
            "log_evidence_error": evidence.error,
            "log_evidence_is": evidence.kind,
        }
        for name, evidence in weights.evidences.items()
    }
    for name, summary in summaries.items():
        model_metrics[name] |= summary.metrics
    epsilon_mean = sum(
        weights.probabilities[name] * summary.metrics["epsilon_mean"]
        for name, summary in summaries.items()
    )
    best_summary = summaries[weights.favoured]
    metrics = {key: value for key, value in best_summary.metrics.items() if key in DATA_METRICS}
    metrics |= {"best": weights.favoured, "epsilon_mean": epsilon_mean, "models": model_metrics}
    return Summary(f"{describe_model_weights(weights)} {best_summary.sentence}", metrics)


def describe_model_weights(weights: ModelWeights) -> str:
    """State whether overlap or flipped labels is more probable, and with what probability."""
    overlap_name, flip_name = weights.evidences
    overlap = f"classes that overlap ({MODEL_TITLES[overlap_name]})"
    flips = f"flipped labels ({MODEL_TITLES[flip_name]})"
    if weights.favoured == overlap_name:
        text = f"The data favour {overlap} over {flips}"
    else:
        text = f"The data favour {flips} over {overlap}"
    if weights.no_boundary:
        return f"{text}, which finds no boundary."
    probability = weights.probabilities[weights.favoured]
    if probability == 1:
        text += f", with probability over {1 - MIN_PROBABILITY:.0%}."
    else:
        text += f", with probability {probability:.0%}; the two are averaged."
    unreliable_titles = [
        MODEL_TITLES[name]
        for name, evidence in weights.evidences.items()
        if evidence.kind == "rough"
    ]
    if unreliable_titles:
        titles = " and ".join(unreliable_titles)
        text += f" That is rough: the evidence for {titles} may be too low."
    return text
