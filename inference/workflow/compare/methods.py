"""The methods paragraph of a paper: the models, priors, estimators, seeds and versions."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version

from bayeszoo.inference.core.model import AnyModel
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.workflow.user_model import UserModel

MAX_LISTED_MODELS = 8  # in one sentence; more are given as a count


def write_methods_paragraph(
    priors: str | Mapping[str, AnyModel],
    evidences: Mapping[str, Evidence],
    prior_probabilities: Mapping[str, float],
    seed: int,
    factors_only: bool,
) -> str:
    """Describe a comparison. `priors` is a description of the priors, or the models to describe."""
    sentences = [f"We compared {len(evidences):,} models by their marginal likelihoods."]
    packages = ["bayeszoo", "PyMC", "NumPy", "SciPy"]
    if isinstance(priors, str):
        sentences.append(priors)
    else:
        for name, model in priors.items():
            if isinstance(model, UserModel):
                sentences.append(f"Model “{name}” was {model.specification}.")
                packages += [package for package in model.packages if package not in packages]
            else:
                sentences.append(f"Model “{name}” was {model.title} ({model.description}).")
    sentences += [
        f"Model “{name}” is of a transform of the data, and its marginal likelihood includes the "
        f"Jacobian, whose logarithm is {evidence.log_jacobian:.6g}."
        for name, evidence in evidences.items()
        if evidence.log_jacobian is not None
    ]
    if factors_only:
        sentences.append(
            "The models share an improper prior, which cancels, so only Bayes factors are reported."
        )
    sentences.append(_describe_model_prior(prior_probabilities))
    sentences += _describe_estimators(evidences)
    sentences.append(_describe_seeds(evidences, seed))
    versions = join_phrases(f"{package} {version(package)}" for package in packages)
    sentences.append(f"We used {versions}, on Python {platform.python_version()}.")
    return " ".join(sentences)


def _describe_model_prior(probabilities: Mapping[str, float]) -> str:
    if len(set(probabilities.values())) == 1:
        return "The models were equally probable a priori."
    phrases = (f"{probability:.3g} for “{name}”" for name, probability in probabilities.items())
    return f"The prior probabilities were {join_phrases(phrases)}."


def _describe_estimators(evidences: Mapping[str, Evidence]) -> list[str]:
    """Return a sentence for each estimator in `evidences`, with its models and maximum error."""
    names_by_method: dict[str, list[str]] = {}
    for name, evidence in evidences.items():
        names_by_method.setdefault(evidence.method, []).append(name)
    sentences = []
    for method, names in names_by_method.items():
        if len(names_by_method) == 1:
            subject = "each model"
        elif len(names) > MAX_LISTED_MODELS:
            subject = f"{len(names):,} models"
        else:
            subject = join_phrases(f"“{name}”" for name in names)
        max_error = max(evidences[name].error for name in names)
        if method == "exact":
            description = "computed by numerical integration" if max_error else "computed exactly"
        else:
            description = f"estimated by {method}"
        if max_error:
            description += f", with a standard error of at most {max_error:.2g} in its logarithm"
        sentences.append(f"The marginal likelihood of {subject} was {description}.")
    return sentences


def _describe_seeds(evidences: Mapping[str, Evidence], seed: int) -> str:
    """State `seed`, and the seed of any evidence that was computed before the comparison."""
    other_seeds = [
        f", and {evidence.seed} for “{name}”"
        for index, (name, evidence) in enumerate(evidences.items())
        if evidence.seed not in (None, seed, seed + index)
    ]
    return f"The random seed was {seed}{''.join(other_seeds)}."


def join_phrases(phrases: Iterable[str]) -> str:
    """Join one or more `phrases` as in "a, b and c"."""
    *leading, last = phrases
    return f"{', '.join(leading)} and {last}" if leading else last
