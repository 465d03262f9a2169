"""Validation of scalar arguments. `name` is the parameter that an InputError reports."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeszoo.inference.errors import InputError


def validate_real(name: str, value: Any) -> float:
    """Return `value` as a float, if it is a finite real number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def validate_positive(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and above 0."""
    if validate_real(name, value) <= 0:
        raise InputError(f"{name} must be positive, not {value}")
    return float(value)


def validate_range(name: str, value: Any, low: float, high: float) -> float:
    """Return `value` as a float, if it is positive and in the closed interval [low, high]."""
    if not low <= validate_positive(name, value) <= high:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, not {value}")
    return float(value)


def validate_pair(name: str, value: Any) -> tuple[Any, Any]:
    """Return `value` as a tuple, if it has shape (2,)."""
    if np.shape(value) != (2,):
        raise InputError(f"{name} must be a pair of numbers, not {value!r}")
    first, second = value
    return first, second


def validate_integer(name: str, value: Any, minimum: int = 0) -> int:
    """Return `value` as an int, if it has no fractional part and is at least `minimum`."""
    is_integer = isinstance(value, Integral) or validate_real(name, value).is_integer()
    if not is_integer or value < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


def validate_job_count(jobs: Any) -> int:
    """Return a joblib `n_jobs` value: a positive integer, or −1 for all available workers."""
    return -1 if jobs == -1 else validate_integer("jobs", jobs, minimum=1)


def create_rng(seed: int | None) -> np.random.Generator:
    """Return a generator for a non-negative integer `seed`, or an unseeded one for None."""
    return np.random.default_rng(None if seed is None else validate_integer("seed", seed))
