"""Classification of a random variable by the distribution families that it is built from."""

from collections.abc import Iterable
from itertools import chain

import pymc as pm
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.shape import Shape

from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.graphs import get_scalar_op

# Families whose corrected density integrates to one under PyMC's default transform, as tested in
# test_sweep.py. The normalizing constant of any other family is estimated.
NORMALIZED_FAMILIES = frozenset(
    """AsymmetricLaplace AutoRegressive Bernoulli Beta BetaBinomial Binomial CAR Categorical
    Cauchy Dirichlet DiscreteUniform Exponential Gamma Geometric Gumbel HalfCauchy HalfNormal
    HalfStudentT InvGamma Kumaraswamy Laplace LKJCorr Logistic LogitNormal LogNormal Mixture
    MvNormal MvStudentT NegBinomial Normal Pareto PartialObserved Poisson
    RandomWalk SkewNormal StudentT Triangular Truncated TruncatedNormal Uniform VonMises Wald
    WeibullBeta Wishart ZeroSumNormal _LKJCholeskyCov""".split()  # noqa: SIM905
)
POINT_MASSES = frozenset({"Censored", "DiracDelta", "_Hurdle", "clip", "round"})
# Scalar Ops that create point masses, by the name that `find_components` reports.
POINT_MASS_OPS = {
    "clip": (ps.Clip, ps.Maximum, ps.Minimum),
    "round": (ps.Floor, ps.Ceil, ps.Trunc, ps.RoundHalfToEven, ps.RoundHalfAwayFromZero),
}
# Scalar Ops for which PyMC adds no Jacobian term, so that a point mass keeps its probability.
UNIT_JACOBIAN_OPS = (
    ps.Add,
    ps.Sub,
    ps.Neg,
    ps.Cast,
    ps.Identity,
    ps.Second,
    ps.Switch,
    *chain(*POINT_MASS_OPS.values()),
)
# The number of leading parameters that are counts, for which PyMC also accepts non-integers.
COUNT_PARAMETERS = {"BetaBinomial": 1, "Binomial": 1, "HyperGeometric": 3}
CUSTOM = "custom"
RESCALED_MASS = "rescaled point mass"


def is_discrete(variable: Variable) -> bool:
    return not variable.dtype.startswith("float")


def is_integer_valued(rv: Variable) -> bool:
    """Return whether `rv` takes integer values, even if truncation has given it a float dtype."""
    base = rv.owner and private_api.get_truncated_base(rv.owner.op)
    return is_discrete(rv) or str(getattr(base, "dtype", "")).startswith("int")


def is_constrained(rv: Variable) -> bool:
    """Return whether the entries of `rv` satisfy an equality constraint, such as a fixed sum."""
    transform = private_api.get_default_transform(rv)
    is_multivariate = bool(transform and transform.ndim_supp)
    return is_multivariate or get_family(rv.owner.op).endswith("Multinomial")


def get_family(op: Op) -> str:
    """Return the name of the built-in distribution of `op`, or `CUSTOM` if it is not built in."""
    module = type(op).__module__
    name = type(op).__name__
    in_library = module.startswith(("pytensor.tensor.random", "pymc."))
    is_builtin = in_library and not module.endswith("custom")
    # PyMC implements LogitNormal as a CustomDist.
    return name.removesuffix("RV") if is_builtin or name == "LogitNormal" else CUSTOM


def _list_other_rvs(rv: Variable, model: pm.Model) -> list[Variable]:
    """Return the random variables of `model` that are not outputs of the node of `rv`."""
    return [other for other in model.basic_RVs if other.owner is not rv.owner]


def find_float_counts(rv: Variable, model: pm.Model) -> list[Variable]:
    """Return the count parameters with a float dtype in `rv` and its nested distributions."""
    float_counts = []
    for node in toposort([rv], blockers=_list_other_rvs(rv, model)):
        if base := private_api.get_truncated_base(node.op):
            node = base.make_node(*node.inputs[:-2])  # omit the lower and upper bounds
        if parameter_count := COUNT_PARAMETERS.get(get_family(node.op)):
            counts = node.op.dist_params(node)[:parameter_count]
            float_counts += [count for count in counts if not is_discrete(count)]
    return float_counts


def find_joint_variables(rv: Variable, variables: Iterable[Variable]) -> list[Variable]:
    """Return the other `variables` that have one joint density with `rv`, as from `marginalize`."""
    op = rv.owner.op
    if not (isinstance(op, private_api.MeasurableOp) and get_family(op) == CUSTOM):
        return []
    return [other for other in variables if other is not rv and other.owner is rv.owner]


def find_components(rv: Variable, model: pm.Model) -> set[str]:
    """Return the families of `rv` and its nested distributions.

    The set also has "clip", "round" or `RESCALED_MASS` if those are applied to the draws.
    """
    return {get_family(rv.owner.op), *_collect_components([rv], _list_other_rvs(rv, model))}


def _collect_components(outputs: list[Variable], blockers: list[Variable]) -> set[str]:
    """Propagate component names through the graph of `outputs`, without entering `blockers`."""
    components_by_variable: dict[Variable, set[str]] = {}

    def merge_components(variables: list[Variable]) -> set[str]:
        return set().union(*(components_by_variable.get(variable, ()) for variable in variables))

    for node in toposort(outputs, blockers=blockers):
        op = node.op
        output = node.outputs[0]
        components = merge_components(node.inputs)
        if isinstance(op, private_api.MeasurableOp):
            components.add(get_family(op))
            if base := private_api.get_truncated_base(op):
                components.add(get_family(base))
                if is_integer_valued(output) and not is_discrete(output):
                    components.add("round")
            # The density of a CustomDist with an explicit logp does not depend on its inner graph.
            is_derived = private_api.has_derived_density(op) or not hasattr(op, "ndim_supp")
            if get_family(op) == CUSTOM and isinstance(op, OpFromGraph) and is_derived:
                components |= _collect_components(private_api.get_inner_outputs(output), blockers)
        elif components and (scalar_op := get_scalar_op(output)) and not is_discrete(output):
            if components & POINT_MASSES and not isinstance(scalar_op, UNIT_JACOBIAN_OPS):
                components.add(RESCALED_MASS)
            components |= {
                name for name, op_types in POINT_MASS_OPS.items() if isinstance(scalar_op, op_types)
            }
        if not isinstance(op, Shape):
            components_by_variable |= dict.fromkeys(node.outputs, components)
    return merge_components(outputs)
