"""The matrix generalised inverse Gaussian (MGIG) distribution and its Gibbs sampler."""
