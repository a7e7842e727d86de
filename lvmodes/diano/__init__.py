"""DIANO: Fourier autoencoders whose latent space is a coarse grid, and the PDEs solved on it."""
