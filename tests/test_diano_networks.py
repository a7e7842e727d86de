"""The Fourier encoder and decoder, against plain FFTs and torch's own layers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from lvmodes.diano import tiled
from lvmodes.diano.coders import Decoder, Encoder, Sizes
from lvmodes.diano.design import Design
from lvmodes.diano.layers import halved
from lvmodes.diano.operator import build
from lvmodes.diano.pairs import TEST, Pairs
from lvmodes.diano.spectral import SpectralWeights, to_spectrum, to_waves

grids = st.lists(st.integers(2, 11), min_size=2, max_size=3).map(tuple)


def by_fft(field, weight, modes):
    """The spectral convolution of (batch, *space, channel), the usual way."""
    shape, axes = field.shape[1:-1], [*range(2, field.ndim - 1), 1]
    spectrum = torch.fft.rfftn(field, dim=axes)
    signed = [np.sort(np.rint(np.fft.fftfreq(n, 1 / n)).astype(int)) for n in shape[1:]]
    kept = [k[(-modes <= k) & (k < modes)] for k in [np.arange(spectrum.shape[1]), *signed]]
    low = (slice(None), *map(torch.from_numpy, np.ix_(*kept)))
    mixed = torch.zeros_like(spectrum)
    mixed[low] = torch.einsum(
        "b...i,...io->b...o", spectrum[low], torch.complex(*weight.unbind(-3))
    )
    return torch.fft.irfftn(mixed, [*shape[1:], shape[0]], dim=axes)


def by_products(field, weights, modes):
    shape = field.shape[1:-1]
    waves, synthesis = to_waves(weights(to_spectrum(field, modes), shape), shape, modes)
    return torch.einsum("xk,bk...->bx...", synthesis, waves)


def plain_network(encoder, decoder, field):
    """The same network one layer after the other, from an FFT and torch's own layers."""
    sizes, shape = encoder.sizes, field.shape[2:]
    dimension = len(shape)

    def block(layer, x):
        spectral = by_fft(x, layer.spectral.weight, sizes.modes)
        return functional.gelu(layer.outer(functional.gelu(layer.inner(spectral))) + layer.skip(x))

    def project(layer, x):
        return layer.last(functional.gelu(layer.first(x))) if layer.last else layer.first(x)

    def lift(layer, x):
        return functional.linear(x, layer.weight[:, :-1], layer.weight[:, -1])

    axes = [(2 * torch.arange(n).to(field) + 1) / n - 1 for n in shape]
    positions = torch.stack(torch.meshgrid(axes, indexing="ij")).expand(len(field), -1, *shape)
    x = lift(encoder.lift, torch.cat([field, positions], 1).movedim(1, -1))
    for layer in encoder.blocks:
        pool = getattr(functional, f"avg_pool{dimension}d")
        x = pool(block(layer, x).movedim(-1, 1), 2, ceil_mode=True).movedim(1, -1)
    x = lift(decoder.lift, project(encoder.projection, x))
    for level, (layer, up) in enumerate(zip(decoder.blocks, decoder.upsamplings, strict=True), 1):
        kernel = up.spread.weight.view(*[2] * dimension, sizes.width, sizes.width)
        spread = getattr(functional, f"conv_transpose{dimension}d")
        x = spread(block(layer, x).movedim(-1, 1), kernel.movedim((-1, -2), (0, 1)), up.bias, 2)
        x = x.movedim(1, -1)[:, *map(slice, halved(shape, sizes.halvings - level))]
    return project(decoder.projection, x).movedim(-1, 1)


@given(grids, st.integers(1, 7))
def test_the_spectral_layer_equals_a_plain_fft(shape, modes):
    torch.manual_seed(0)
    weights, field = SpectralWeights(3, modes, shape).double(), torch.randn(2, *shape, 3).double()
    expected = by_fft(field, weights.weight, modes)
    torch.testing.assert_close(by_products(field, weights, modes), expected)


@pytest.mark.parametrize("nodes", [6, 12, 36])
def test_the_spectral_layer_gives_the_same_function_on_any_grid(nodes):
    def waves(n):
        x, y = torch.meshgrid([2 * torch.pi * torch.arange(n).double() / n] * 2, indexing="ij")
        return torch.stack([torch.sin(2 * x - y), 1 + torch.cos(x + 2 * y)], -1)[None]

    torch.manual_seed(0)
    weights = SpectralWeights(2, 8, (12, 12)).double()
    coarsest = by_products(waves(6), weights, 8)
    finest = by_products(waves(72), weights, 8)
    torch.testing.assert_close(finest[:, ::12, ::12], coarsest)
    step = 72 // nodes
    torch.testing.assert_close(finest[:, ::step, ::step], by_products(waves(nodes), weights, 8))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("tile_values", [100, 2**18])
@pytest.mark.parametrize(
    "sizes",
    [
        Sizes((16, 12), modes=3, width=5),
        Sizes((13, 18), channels=2, modes=8, compression=8, width=4),
        Sizes((9, 8, 7), channels=3, modes=2, width=4),
    ],
)
def test_outputs_and_gradients_equal_those_of_the_plain_network(
    sizes, tile_values, dtype, monkeypatch
):
    monkeypatch.setattr(tiled, "_CPU_TILE_VALUES", tile_values)
    torch.manual_seed(0)
    encoder, decoder = Encoder(sizes).to(dtype), Decoder(sizes).to(dtype)
    for upsampling in decoder.upsamplings:
        torch.nn.init.normal_(upsampling.bias)
    field, probe = torch.randn(2, 3, sizes.channels, *sizes.shape, dtype=dtype)
    leaves = [field.requires_grad_(), *encoder.parameters(), *decoder.parameters()]
    ours, plain = (
        [output, *torch.autograd.grad(output, leaves, probe)]
        for output in (decoder(encoder(field), sizes.shape), plain_network(encoder, decoder, field))
    )
    for found, expected in zip(ours, plain, strict=True):
        assert (found - expected).norm() <= 3000 * torch.finfo(dtype).eps * expected.norm()


@given(grids, grids, st.sampled_from([1, 2, 4]), st.sampled_from([None, 0, 1]))
def test_a_network_runs_on_any_grid(trained, other, compression, collapse):
    shape = (*other, 5)[: len(trained)]
    sizes = Sizes(trained, 2, 3, compression, 4, collapse)
    latent = Encoder(sizes)(torch.ones(3, 2, *shape))
    coarse = [-(-n // compression) for axis, n in enumerate(shape) if axis != collapse]
    assert latent.shape == (3, 2, *coarse)
    assert Decoder(sizes)(latent, shape).shape == (3, 2, *shape)


@pytest.mark.parametrize("seed", range(4))
def test_orienting_gives_the_latents_the_signs_of_the_fields_and_changes_no_output(seed):
    torch.manual_seed(seed)
    model = build(Design(task="march", compression=2, width=4).completed((12, 10)), (12, 10), 2)
    fields = torch.randn(3, 2, 12, 10)
    batch = fields, torch.ones(3, 12, 10, dtype=bool), torch.tensor([1, 2, 3])
    before = model.predict(*batch).output
    model.orient([fields])
    after, coarse = model.predict(*batch), functional.avg_pool2d(fields, 2)
    torch.testing.assert_close(after.output, before)
    assert ((after.encoded * (coarse - coarse.mean((2, 3), keepdim=True))).sum((0, 2, 3)) > 0).all()


@pytest.mark.parametrize(
    ("design", "millions"),
    [(Design(model="nn-ae"), 270.7), (Design(model="cnn-ae"), 1.48), (Design(model="cno"), 31.04)],
)
def test_the_baselines_have_the_sizes_of_the_papers_layers(design, millions):
    with torch.device("meta"):
        model = build(design.completed((256, 256)), (256, 256), 1)
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(millions, rel=2e-3)


@pytest.mark.parametrize(
    ("shape", "modes", "compression"),
    [((256, 256), 16, 16), ((64, 90), 16, 4), ((32, 32, 64), 8, 2)],
)
def test_marching_keeps_the_papers_latent_grid_by_default(shape, modes, compression):
    design = Design(task="march").completed(shape)
    assert (design.fourier_modes, design.compression) == (modes, compression)


@given(st.lists(st.integers(0, 2), min_size=2, max_size=30), st.integers(1, 9))
def test_no_fitted_pair_touches_a_later_part_of_the_split(parts, horizon):
    labels = np.array(parts)
    pairs = Pairs.fitted(labels, True, horizon, seed=0)
    leads = pairs.targets - pairs.starts
    assert ((leads >= 1) & (leads <= horizon) & (pairs.starts >= 0)).all()
    assert (labels[pairs.starts] <= labels[pairs.targets]).all()
    assert TEST not in labels[pairs.targets]
    usable = (labels[:-1] <= labels[1:]) & (labels[1:] != TEST)
    assert np.count_nonzero(leads == 1) == usable.sum()
