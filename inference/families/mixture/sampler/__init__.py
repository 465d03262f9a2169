"""MCMC on partitions of the rows: collapsed Gibbs, split-merge and HMC updates."""
