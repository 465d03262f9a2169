"""One chain of pm.sample_smc at its defaults, stepped manually to exclude compilation time."""

from time import process_time

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pymc.smc.kernels import IMH


class PrecompiledIMH(IMH):
    def set_rng(self, rng: np.random.Generator) -> None:
        """Set only `rng`. The base method also copies the densities, which recompiles them."""
        self.rng = rng


class SteppedSMC:
    """PyMC's independent Metropolis-Hastings SMC kernel for `model`, compiled once."""

    def __init__(self, model: pm.Model) -> None:
        self.kernel = PrecompiledIMH(model=model, random_seed=0)
        # By default the kernel would start every particle at a variable's initval.
        prior = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={},
            default_strategy="prior",
            return_transformed=True,
        )
        self.sample_prior = pm.compile([], prior, random_seed=0)
        # The first evaluations trigger compilation.
        point = np.concatenate([values.ravel() for values in self.sample_prior()]).astype(float)
        self.kernel.prior_logp_func(point)
        self.kernel.likelihood_logp_func(point)
        self.names = [model.rvs_to_values[rv].name for rv in model.free_RVs]

    def run(self, seed: int, timeout: float = 60) -> tuple[dict[str, np.ndarray], float]:
        """Return the unconstrained particles and the log evidence, within `timeout` CPU seconds."""
        kernel = self.kernel
        start_time = process_time()
        columns = zip(*(self.sample_prior() for _ in range(kernel.draws)), strict=True)
        initial_particles = dict(zip(self.names, map(np.array, columns), strict=True))
        kernel.initialize(initial_particles, np.random.default_rng(seed))
        while kernel.beta < 1:
            if process_time() - start_time > timeout:
                raise TimeoutError(f"SMC reached beta={kernel.beta:.3g} in timeout={timeout} s")
            kernel.update_beta_and_weights()
            kernel.step()
        ends = np.cumsum([size for _, size in kernel.var_info.values()])
        blocks = np.split(kernel.tempered_posterior, ends[:-1], axis=1)
        particles = {
            name: block.reshape(initial_particles[name].shape)
            for name, block in zip(kernel.var_info, blocks, strict=True)
        }
        return particles, kernel.log_marginal_likelihood
