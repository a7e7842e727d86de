"""The autoencoders as modules, against PyTorch's own layers and their definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain_networks import PlainConvolutional
from torch import nn
from torch.distributions import Normal, kl_divergence

from lvmodes.autoencoders import convolutional
from lvmodes.autoencoders.base import Autoencoder
from lvmodes.autoencoders.convolutional import Convolutional, blend, divergence
from lvmodes.autoencoders.latents import Latents
from lvmodes.autoencoders.ordered import Ordered
from lvmodes.autoencoders.tiles import Tiling
from lvmodes.training.device import Execution, seeded
from lvmodes.training.examples import Resident
from lvmodes.training.shares import Noise, Share
from lvmodes.training.team import ALONE

SEEDS = st.integers(0, 2**32)


def noise_for(count, seed=0):
    return Noise(torch.Generator().manual_seed(seed), Share.of(count, ALONE))


@given(st.lists(st.integers(1, 19), min_size=2, max_size=3), SEEDS)
def test_tiles_hold_each_wanted_node_once(shape, seed):
    rng = np.random.default_rng(seed)
    wanted = rng.uniform(size=shape) < 0.01
    wanted.flat[rng.integers(wanted.size)] = True
    fields = rng.normal(size=(2, 3, *shape)) * wanted
    tiling = Tiling.covering(wanted)
    tiles = tiling.to_tiles(fields)
    assert np.count_nonzero(tiles) == np.count_nonzero(fields) and tiles.any(axis=(0, 2, 3)).all()
    np.testing.assert_array_equal(tiling.to_grid(tiles), fields)


@pytest.mark.parametrize("shape", [(16, 24), (8, 16, 16)])
def test_the_matrix_products_are_pytorchs_strided_convolutions(shape):
    d, tiling = len(shape), Tiling.covering(np.ones(shape, bool))
    with seeded(0):
        snapshots = torch.randn(6, d, *shape) * torch.rand(shape)
        snapshots *= (100 * 6 / snapshots.square().sum()).sqrt()
        plain = PlainConvolutional(snapshots, 4, 0.1)
        ours = Convolutional(d, tiling.count, d, 4, 0.1)
    tiles = torch.from_numpy(tiling.to_tiles(snapshots.numpy()))
    ours.adapt(tiles.square().mean(dim=0))
    # PyTorch has the channels before the nodes, and we have them after.
    for layer, peer in zip(ours.convolutions, plain.encoder[:9:3], strict=True):
        layer.kernel.weight.data = peer.weight.movedim(1, -1).flatten(1)
    for layer, peer in zip(ours.transposed, plain.decoder[4::3], strict=True):
        layer.kernel.weight.data = peer.weight.movedim(1, -1).flatten(1).T
    last, first, count = plain.encoder[-1], plain.decoder[0], tiling.count
    ours.to_code.weight.data = last.weight.view(8, -1, count).mT.flatten(1)
    ours.to_code.bias.data = last.bias
    ours.from_code.weight.data = first.weight.view(-1, count, 4).swapaxes(0, 1).flatten(0, 1)
    ours.from_code.bias.data = first.bias.view(-1, count).T.flatten()
    codes = plain.posterior(snapshots)[0]
    torch.testing.assert_close(ours.encode(tiles), codes, atol=1e-4, rtol=0)
    rebuilt = torch.from_numpy(tiling.to_grid(ours.decode(codes).detach().numpy()))
    torch.testing.assert_close(rebuilt, plain.decoder(codes) * plain.output_gain, atol=1e-5, rtol=0)


@given(SEEDS)
def test_the_kl_term_is_that_of_torch_distributions(seed):
    with seeded(seed):
        mean, log_variance = 2 * torch.randn(2, 7, 5, dtype=torch.float64)
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(dim=1)
    torch.testing.assert_close(divergence(mean, log_variance), expected)


def test_the_vae_loss_is_the_error_of_a_sample_plus_beta_times_the_kl_term():
    with seeded(0):
        network, snapshots = Convolutional(2, 3, 2, 4, beta=0.1).eval(), torch.randn(5, 3, 64, 2)
    nn.init.zeros_(network.to_code.weight)
    mean, deviation = torch.tensor([0.0, 1, -2, 0.5]), torch.tensor([1, 0.5, 2, 0.1])
    log_variance = 2 * deviation.log() - convolutional.FIRST_LOG_VARIANCE
    network.to_code.bias.data = torch.cat([mean, log_variance]) / network.code_gain
    noise = noise_for(5)
    targets = blend(snapshots, noise)
    rebuilt = network.decode(mean + deviation * torch.randn(5, 4, generator=noise.generator))
    penalty = kl_divergence(Normal(mean, deviation), Normal(0, 1)).sum()
    expected = (rebuilt - targets).square().sum() / 5 + 0.1 * penalty
    torch.testing.assert_close(network(snapshots, noise_for(5)), expected)


def test_blending_keeps_the_second_moments():
    snapshots, noise = torch.tensor([[3.0, 0], [1, 2], [-4, -2]]), noise_for(60000)
    blended = blend(snapshots.repeat(20000, 1), noise)
    moments = blended.T @ blended / len(blended)
    torch.testing.assert_close(moments, snapshots.T @ snapshots / 3, atol=0.1, rtol=0)


@given(st.integers(1, 6), SEEDS)
def test_ordered_modes_are_orthogonal_whatever_the_weights(rank, seed):
    with seeded(seed):
        network = Ordered(9, rank).double()
        snapshots = torch.randn(30, 9, dtype=torch.float64) * torch.logspace(0, -2, 9)
        for weights in network.parameters():
            nn.init.normal_(weights)
    network.adapt(snapshots)
    steps = snapshots[:, :rank].square().mean(dim=0).sqrt().diag()
    differences = (network.decode(steps) - network.decode(-steps)) / 2
    torch.testing.assert_close(differences, nn.functional.pad(steps, (0, 9 - rank)))
    rebuilt = network.decode(network.encode(snapshots))
    assert torch.equal(rebuilt[:, :rank], snapshots[:, :rank]) and rebuilt[:, rank:].std() > 0.01
    error = (rebuilt - snapshots).square().sum(dim=1).mean()
    torch.testing.assert_close(network(snapshots, torch.full((30,), 2.0), None), error + 2)


class Cubic(Autoencoder):
    """Latent i rebuilds x_i as gain_i * x_i + curve_i * x_i^3."""

    def __init__(self, gains, curves):
        super().__init__()
        self.gains, self.curves = nn.Parameter(torch.tensor(gains)), torch.tensor(curves)

    def encode(self, snapshots):
        return snapshots

    def decode(self, codes):
        return self.gains * codes + self.curves * codes**3


def latents_of(network, deviations):
    """For all the corners of a box."""
    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1])] * 4) * torch.tensor(deviations)
    execution = Execution(torch.device("cpu"), torch.float32, 5)
    return Latents(network, Resident((corners,)), len(corners), execution)


@pytest.mark.parametrize("shortlist", [1, 4])
def test_latents_are_ranked_by_the_energy_that_they_add(shortlist):
    latents = latents_of(Cubic([1e-4, 1, 0.5, 1], [0.0] * 4), [7, 1, 5, 5])
    assert latents.live().tolist() == [False, True, True, True]
    order, shares = latents.ranking(latents.live(), shortlist)
    assert order.tolist() == [3, 2, 1, 0]
    np.testing.assert_allclose(shares, [0.25, 0.1875, 0.01, 0], atol=1e-5)


def test_a_mode_is_the_central_difference_over_one_deviation():
    latents = latents_of(Cubic([1.0] * 4, [0, 0.5, 0, 0]), [1, 2, 3, 4])
    np.testing.assert_allclose(latents.difference(1), [0, 2 * (2 + 0.5 * 8), 0, 0], atol=1e-5)
