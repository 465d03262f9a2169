"""The priors of a Bambi model's terms, and which of them Bambi scaled to the data."""

from copy import copy
from typing import Any, NamedTuple

import bambi as bmb
import numpy as np
from bambi.defaults import get_default_prior
from bambi.priors import PriorScaler
from bambi.utils import get_aliased_name

NORMAL_TEMPLATE = 'bmb.Prior("Normal", mu={}, sigma={})'
HALF_NORMAL_TEMPLATE = 'bmb.Prior("HalfNormal", sigma=SCALE)'
LENGTHSCALE_TEMPLATE = 'bmb.Prior("InverseGamma", mu=LENGTH, sigma=LENGTH / 2)'


class TermPrior(NamedTuple):
    """A term's prior as text, and the name of its variable in the graph.

    Where Bambi chose the prior, `hint` is the entry of `priors=` that would set it explicitly.
    """

    prior: str
    hint: str | None
    variable: str


def list_term_priors(model: bmb.Model) -> dict[str, TermPrior]:
    """Return the prior of every term and auxiliary parameter of `model`, by name."""
    priors = {}
    for parameter_name, parameter in model.conditional_parameters.items():
        entries = {}
        for name, term in parameter.terms.items():
            if isinstance(term.prior, bmb.Prior):
                entries[term] = _build_term_hint(model, parameter, name)
        for name, term in parameter.hsgp_terms.items():
            entries[term] = _build_hsgp_hint(term, name)
        for term, hint in entries.items():
            if hint and not parameter.is_parent:
                hint = f"{parameter_name!r}: {{{hint}}}"
            priors[term.name] = TermPrior(_format_prior(term.prior), hint, get_aliased_name(term))
    response_sd = PriorScaler(model).response_std
    automatic_prior = _format_prior(bmb.Prior("HalfStudentT", nu=4, sigma=response_sd))
    for name, parameter in model.marginal_parameters.items():
        prior = _format_prior(parameter.prior)
        hint = f"{name!r}: {HALF_NORMAL_TEMPLATE}" if prior == automatic_prior else None
        priors[name] = TermPrior(prior, hint, parameter.alias or name)
    return priors


def _build_term_hint(model: bmb.Model, parameter: Any, name: str) -> str | None:
    """Return the `priors=` entry for the term `name`, or None if the user has set its prior."""
    term = parameter.terms[name]
    if not (term.prior.auto_scale or _was_automatic(model, parameter, name)):
        return None
    mean = "MEAN" if term is parameter.intercept_term else "0"
    scale = HALF_NORMAL_TEMPLATE if name in parameter.group_specific_terms else "SCALE"
    return f"{name!r}: {NORMAL_TEMPLATE.format(mean, scale)}"


def _build_hsgp_hint(term: Any, name: str) -> str | None:
    """Return the `priors=` entry for an HSGP term, or None if the user has set its priors."""
    default_prior = get_default_prior("hsgp", cov_func=term.cov)
    if not (term.automatic_priors and _format_prior(term.prior) == _format_prior(default_prior)):
        return None
    return f"{name!r}: {{'sigma': {HALF_NORMAL_TEMPLATE}, 'ell': {LENGTHSCALE_TEMPLATE}}}"


def _was_automatic(model: bmb.Model, parameter: Any, name: str) -> bool:
    """Whether the term `name` still has an automatic prior after a call to `set_priors`.

    That call marks every prior as the user's, so the scale is compared with Bambi's own.
    """
    last_call = model._added_priors
    term = parameter.terms[name]
    if not (last_call and model.auto_scale and parameter.is_parent):
        return False
    if name in parameter.group_specific_terms:
        kind = "group_specific"
    else:
        kind = "intercept" if term is parameter.intercept_term else "common"
    user_priors = last_call["priors"] or {}
    if last_call.get(kind) or {name, kind} & {*user_priors, *user_priors.get(parameter.name, ())}:
        return False
    scaler = PriorScaler(model)
    # Each automatic slope widens the intercept's prior, and Bambi does not record which slopes
    # were automatic, so any scale between those for none and for all of them is accepted.
    min_scale = _get_scale(_build_automatic_prior(scaler, term, kind))
    for slope in parameter.common_terms.values():
        _build_automatic_prior(scaler, slope, "common")
    max_scale = _get_scale(_build_automatic_prior(scaler, term, kind))
    scale = _get_scale(term.prior)
    if term.prior.name != "Normal" or np.shape(scale) != np.shape(min_scale):
        return False
    if np.all(max_scale == 1):  # a unit scale does not depend on the data
        return False
    return bool(np.all((scale >= min_scale * (1 - 1e-9)) & (scale <= max_scale * (1 + 1e-9))))


def _build_automatic_prior(scaler: PriorScaler, term: Any, kind: str) -> bmb.Prior:
    """Return the prior that `scaler` assigns to a copy of `term`. The scaler records it."""
    term = copy(term)
    term.prior = get_default_prior(kind)
    getattr(scaler, f"scale_{kind}")(term)
    return term.prior


def _get_scale(prior: bmb.Prior) -> Any:
    """Return the `sigma` of `prior`, or of its hyperprior."""
    sigma = prior.args.get("sigma", np.nan)
    return _get_scale(sigma) if isinstance(sigma, bmb.Prior) else sigma


def _format_prior(prior: Any) -> str:
    """Format `prior` at full precision, so that equal text means an equal prior."""
    if isinstance(prior, dict):
        return str({name: _format_prior(value) for name, value in sorted(prior.items())})
    if not isinstance(prior, bmb.Prior):
        return str(np.asarray(prior).tolist())
    arguments = [f"{name}={_format_prior(value)}" for name, value in sorted(prior.args.items())]
    return f"{prior.name}({', '.join(arguments)})"
