import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz


def test_loss_matrix_with_abstention_minimizes_expected_loss():
    decision = bz.decide([0.02, 0.1, 0.5, 0.8], {"no": (0, 5), "yes": (1, 0)}, abstain=0.3)
    assert decision.action.tolist() == ["no", "abstain", "abstain", "yes"]
    assert decision.expected_loss == pytest.approx([0.1, 0.3, 0.3, 0.2])


def test_a_posterior_supplies_the_probability(table):
    assert bz.decide(bz.Coin("1011001").exact()).expected_loss == pytest.approx(4 / 9)
    model = bz.NoisyClassifier(*table("iris"))
    assert bz.decide(model, X=[[4, 1], [6, 2]]).action.tolist() == ["negative", "positive"]


def test_a_pinball_loss_chooses_a_quantile():
    def loss(guess, draws):
        return np.maximum(0.9 * (draws["mu"] - guess), 0.1 * (guess - draws["mu"]))

    decision = bz.decide(bz.Coin("1011001").exact(), loss, actions=np.linspace(0, 1, 1001))
    posterior = stats.beta(5, 4)
    error = np.sqrt(0.09 / 20_000) / posterior.pdf(posterior.ppf(0.9))
    assert decision.action == pytest.approx(posterior.ppf(0.9), abs=4 * error + 0.0005)


def test_a_comparison_averages_the_loss():
    result = bz.compare({"low": bz.Coin("1", bias=0.2), "high": bz.Coin("1", bias=0.6)})
    decision = bz.decide(
        result, lambda guess, draws: (draws["mu"] - guess) ** 2, actions=[0.4, 0.5, 0.6]
    )
    assert (decision.action, decision.expected_loss) == (0.5, pytest.approx(0.03))


@pytest.mark.parametrize(
    ("belief", "loss"), [(1.2, None), (0.5, {"a": (1, 2, 3)}), (0.5, [[np.nan, 1]]), (0.5, abs)]
)
def test_invalid_input_raises(belief, loss):
    with pytest.raises(bz.InputError):
        bz.decide(belief, loss)
