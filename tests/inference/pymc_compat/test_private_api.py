"""Our assumptions about the private APIs of PyMC and PyTensor."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from pytensor.graph import ancestors
from pytensor.scalar import Clip

from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.corrections import CORRECTED_OP_TYPES
from bayeszoo.inference.pymc_compat.families import CUSTOM, get_family
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, get_scalar_op

ROOT = Path(__file__).parents[3]
PUBLIC_MODULES = (
    r"pymc\.(distributions\.transforms|distributions import transforms|exceptions|step_m)"
)


def evaluate_graph(graph):
    return build_interpreter([], [graph])(rng=np.random.default_rng(0))[0]


def test_private_pymc_apis_occur_only_in_private_api_module():
    private_usage = re.compile(
        rf"from (?!{PUBLIC_MODULES})pymc\.|\b(pm|transforms)\._|\.vm\.|\.fgraph\b"
    )
    sources = [
        path
        for directory in ("inference", "models", "reports", "app")
        for path in (ROOT / directory).rglob("*.py")
    ]
    matches = [path.name for path in sources if private_usage.search(path.read_text("utf-8"))]
    assert matches == ["private_api.py"]


def test_pymc_pytensor_and_nutpie_requirements_have_upper_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    bounded = {
        re.match(r"[\w-]+", requirement)[0]
        for requirement in project["dependencies"]
        if "<" in requirement
    }
    assert bounded >= {"pymc", "pytensor", "nutpie"}


def test_invalid_parameter_gives_minus_infinity_or_raises_when_strict():
    scale = pt.dscalar()
    logp = pm.logp(pm.Normal.dist(0, scale), 0.0)
    assert build_interpreter([scale], [logp])(-1) == [-np.inf]
    with pytest.raises(private_api.ParameterValueError, match=r"^sigma > 0"):
        build_interpreter([scale], [logp], strict=True)(-1)


def test_calls_python_is_true_only_for_graph_with_python_op():
    x = pt.dscalar()
    python_op = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: x)
    assert private_api.calls_python(private_api.compile_to_numba([x], python_op(x)))
    assert not private_api.calls_python(private_api.compile_to_numba([x], 2 * x))


def test_rv_inputs_have_the_order_that_corrections_assume():
    def evaluate_last_inputs(rv, count):
        return [evaluate_graph(variable).item() for variable in rv.owner.inputs[-count:]]

    truncated = pm.Truncated.dist(pm.Poisson.dist(7), 1, 2)
    assert evaluate_last_inputs(truncated, 3) == [7, 1, 2]
    assert get_family(private_api.get_truncated_base(truncated.owner.op)) == "Poisson"
    assert evaluate_last_inputs(pm.ExGaussian.dist(1, 2, nu=3), 3) == [1, 2, 3]
    assert evaluate_last_inputs(pm.Wishart.dist(3, scale_chol=[[2.0]]), 2) == [3, 2]
    assert evaluate_last_inputs(pm.CAR.dist(np.zeros(2), 1 - np.eye(2), 0.5, 2), 3) == [
        0.5,
        2,
        True,
    ]
    assert evaluate_last_inputs(pm.DiracDelta.dist(4.0), 1) == [4]
    mixture = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(), pm.Laplace.dist(0, 1)])
    assert [get_family(rv.owner.op) for rv in mixture.owner.inputs[2:]] == ["Normal", "Laplace"]


def test_censored_inner_graph_is_clip_with_base_as_missing_bound():
    rv = pm.Censored.dist(pm.Normal.dist(), None, 1.0)
    (clipped,) = private_api.get_inner_outputs(rv)
    assert private_api.has_derived_density(rv.owner.op)
    assert isinstance(get_scalar_op(clipped), Clip)
    assert clipped.owner.inputs[1] is clipped.owner.inputs[0]


def test_get_family_distinguishes_custom_from_builtin_distributions():
    derived = pm.CustomDist.dist(dist=lambda size: pm.Normal.dist(size=size))
    explicit = pm.CustomDist.dist(logp=lambda x: -x, class_name="Normal")
    assert [get_family(rv.owner.op) for rv in (derived, explicit)] == [CUSTOM, CUSTOM]
    assert private_api.has_derived_density(derived.owner.op)
    assert not private_api.has_derived_density(explicit.owner.op)
    assert get_family(pm.LogitNormal.dist().owner.op) == "LogitNormal"


def test_pymc_densities_remain_uncorrected_after_import():
    """If an assertion fails, PyMC has fixed that density, and our correction can be deleted."""
    truncated_poisson = pm.Truncated.dist(pm.Poisson.dist(1), 0.5)
    assert evaluate_graph(pm.logp(truncated_poisson, 1)) == pytest.approx(-1)
    point_mass_mixture = pm.Mixture.dist(
        [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Exponential.dist(1)]
    )
    assert evaluate_graph(pm.logp(point_mass_mixture, 0.0)) == pytest.approx(0)
    car = pm.CAR.dist(np.zeros((1, 2)), 1 - np.eye(2), 0, 1, size=1)
    assert evaluate_graph(pm.logp(car, np.zeros((1, 2)))) == pytest.approx(0)
    assert {type(rv.owner.op) for rv in (truncated_poisson, point_mass_mixture, car)} <= set(
        CORRECTED_OP_TYPES
    )


def test_private_model_helpers_return_expected_values():
    with pm.Model(coords={"row": ["a", "b"]}) as model:
        scale = pm.HalfNormal("scale", initval=3.0)
        y = pm.Normal("y", pm.Data("x", [1.0, 2], dims="row"), scale, observed=[0.0, 1], dims="row")
    assert private_api.get_default_transform(scale) is pm.distributions.transforms.log
    assert list(private_api.find_constants(model)) == ["x"]
    assert list(private_api.find_observations(model)["y"]) == [0, 1]
    assert private_api.coords_and_dims_for_inferencedata(model)[1]["y"] == ["row"]
    assert list(evaluate_graph(private_api.mean(pm.Poisson.dist([1.0, 2])))) == [1, 2]
    assert private_api.constant_fold([pt.ones(3).shape[0]]) == (3,)
    (initial_value,) = private_api.build_initial_point(model)
    assert evaluate_graph(initial_value) == 3
    assert 1 < evaluate_graph(private_api.build_initial_point(model, jitter=True)[0]) != 3
    assert evaluate_graph(private_api.change_dist_size(pm.Normal.dist(size=2), [5])).shape == (5,)
    value = pt.dscalar()
    (bound,) = private_api.replace_rvs_by_values([y], rvs_to_values={scale: value})
    assert value in ancestors([bound])
    assert scale in ancestors([y])


def test_rewrite_pregrad_accepts_list_and_stabilizes_softplus():
    x = pt.dscalar()
    assert build_interpreter([x], private_api.rewrite_pregrad([pt.log(1 + pt.exp(x))]))(1000) == [
        1000
    ]
