"""Actions that minimise posterior expected loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws, flatten_draws
from bayeszoo.inference.core.model import Exact, Model, Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import create_rng, validate_real
from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.workflow.compare import Comparison
from bayeszoo.inference.workflow.fit import as_fit

ZERO_ONE_LOSS = {"negative": (0, 1), "positive": (1, 0)}
EXACT_DRAW_COUNT = 20_000


@dataclass(frozen=True, repr=False, eq=False)
class Decision(Displayed):
    """`losses[..., j]` is the expected loss of `actions[j]`. A tie goes to the earlier action."""

    actions: list[Any]
    losses: np.ndarray

    @property
    def action(self) -> Any:
        """The best action, or an array of them with one for each row."""
        return np.fromiter(self.actions, object)[self.losses.argmin(axis=-1)]

    @property
    def expected_loss(self) -> Any:
        return self.losses.min(axis=-1)

    @property
    def headline(self) -> str:
        if self.losses.ndim == 1:
            return f"Choose “{self.action}”, with expected loss {self.expected_loss:.4g}."
        return (
            f"Decisions for {len(self.losses):,} rows, with expected loss "
            f"{self.expected_loss.sum():.4g} in all."
        )

    @property
    def tables(self) -> list[TextTable]:
        if self.losses.ndim == 1:
            best_indices = np.argsort(self.losses, kind="stable")[:10]
            return [
                TextTable(
                    ["action", "expected loss"],
                    [[str(self.actions[j]), f"{self.losses[j]:.4g}"] for j in best_indices],
                )
            ]
        counts = np.bincount(self.losses.argmin(axis=-1).ravel(), minlength=len(self.actions))
        return [
            TextTable(
                ["action", "rows"],
                [
                    [str(action), f"{count:,}"]
                    for action, count in zip(self.actions, counts, strict=True)
                ],
            )
        ]


def decide(
    belief: Any,
    loss: Any = None,
    X: Any = None,
    *,
    abstain: float | None = None,
    actions: Any = None,
    seed: int | None = 0,
) -> Decision:
    """Choose the action with the least expected loss.

    Args:
        belief: A model, a fit, an exact posterior or a comparison. With a loss matrix it may also
            be the probabilities of the positive label.
        loss: A dict from each action to its losses (if the next label is negative, if positive);
            by default a wrong label costs 1. Or a function `loss(action, draws)` that returns the
            loss under each posterior draw, which is tried on each of `actions`.
        X: New rows, for one decision each.
        abstain: The loss of one more action, "abstain".

    Returns:
        A Decision, with `action` and `expected_loss`.

    >>> bz.decide(bz.Coin("1011001").exact(), {"heads": (1, -1), "tails": (-1, 1)}).action
    'heads'
    """
    if callable(loss):
        if actions is None or X is not None or not len(actions):
            raise InputError("a loss function needs actions=[...] to choose among, and takes no X")
        names = list(actions)
        losses = sum(
            weight * np.array([_compute_mean_loss(loss, action, draws) for action in names])
            for weight, draws in _get_weighted_draws(belief, seed)
        )
    else:
        names, matrix = _parse_loss_matrix(ZERO_ONE_LOSS if loss is None else loss, actions)
        probability = _predict_probability(belief, X, seed)[..., None]
        losses = (1 - probability) * matrix[:, 0] + probability * matrix[:, 1]
    if abstain is None:
        return Decision(names, np.asarray(losses))
    cost = np.full((*np.shape(losses)[:-1], 1), validate_real("abstain", abstain))
    return Decision([*names, "abstain"], np.concatenate([losses, cost], axis=-1))


class _LossMatrix(NamedTuple):
    actions: list[Any]
    losses: np.ndarray  # (action, outcome), for the outcomes 0 and 1


class _WeightedDraws(NamedTuple):
    weight: float
    draws: Draws


def _parse_loss_matrix(loss: Any, actions: Any) -> _LossMatrix:
    """Validate `loss`, a mapping or an array with two losses for each action."""
    try:
        matrix = np.array(list(loss.values()) if isinstance(loss, Mapping) else loss, dtype=float)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.shape[1] != 2 or not np.isfinite(matrix).all():
        raise InputError("each action needs two finite losses: (if negative, if positive)")
    if actions is None:
        actions = loss if isinstance(loss, Mapping) else range(len(matrix))
    if len(actions) != len(matrix):
        raise InputError(f"there are {len(actions)} actions but {len(matrix)} rows of losses")
    return _LossMatrix(list(actions), matrix)


def _predict_probability(belief: Any, X: Any, seed: int | None) -> np.ndarray:
    """Return the probability of the positive outcome under `belief`, for each row of `X`."""
    if isinstance(belief, Model) or hasattr(belief, "free_RVs"):
        belief = as_fit(belief, seed)
    if isinstance(belief, Posterior | Comparison):
        models = belief.models.values() if isinstance(belief, Comparison) else [belief.model]
        if not all(np.isin(model.get_observations().values, (0, 1)).all() for model in models):
            raise InputError("a loss matrix needs outcomes that are 0 or 1; give a loss function")
        belief = belief.predict(X)
    probability = np.asarray(belief, dtype=float)
    if not ((probability >= 0) & (probability <= 1)).all():
        raise InputError("probabilities must lie between 0 and 1")
    return probability


def _get_weighted_draws(belief: Any, seed: int | None) -> list[_WeightedDraws]:
    """Return the posterior draws of each model in `belief`, with that model's probability."""
    if isinstance(belief, Comparison):
        weights = belief.probabilities.items()
        return [
            _WeightedDraws(weight, flatten_draws(belief.draws(name)))
            for name, weight in weights
            if weight
        ]
    if isinstance(belief, Exact):
        return [_WeightedDraws(1.0, belief.draw(EXACT_DRAW_COUNT, create_rng(seed)))]
    return [_WeightedDraws(1.0, flatten_draws(as_fit(belief, seed).draws))]


def _compute_mean_loss(loss: Callable[[Any, Draws], Any], action: Any, draws: Draws) -> float:
    losses = np.asarray(loss(action, draws), dtype=float)
    if losses.ndim > 1 or np.isnan(losses).any():
        raise InputError(f"the loss of {action!r} must be one number for each draw, and not NaN")
    return float(losses.mean())
