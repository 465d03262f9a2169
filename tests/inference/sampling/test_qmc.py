import numpy as np

from bayeszoo.inference.sampling.qmc import SobolNet


def test_shifted_replicates_are_distinct_and_stratified_in_every_coordinate():
    rng = np.random.default_rng(0)
    net = SobolNet(dimension=3, point_count=16, rng=rng)
    replicates = net.apply_shifts(net.draw_shifts(4, rng)).reshape(4, 16, 3)
    strata = np.sort((replicates * 16).astype(int), axis=1)
    assert (strata == np.arange(16)[:, None]).all()
    assert len(np.unique(replicates)) == replicates.size
