"""Time a training step of DIANO against the same network built on neuraloperator's SpectralConv.

    pip install -e '.[bench]'
    python tests/benchmarks/diano.py [--device cuda] [--threads N]

A step is the forward pass, the backward pass and the update. The peer gets our weights, and the
two outputs must agree before anything is timed. On a GPU the grids are the paper's. Without
neuraloperator, the peer's spectral convolution is a plain one on torch's FFT.
"""

import argparse
import statistics
import time

import torch
from torch import nn
from torch.nn.functional import gelu, mse_loss

from lvmodes.cli import process
from lvmodes.diano.coders import Decoder, Encoder, Sizes
from lvmodes.training.device import choose_device
from lvmodes.training.optimiser import Optimiser

try:
    from neuralop.layers.spectral_convolution import SpectralConv
except ImportError:
    SpectralConv = None

# The sizes and the batch of each case. In 2D our default batch is 4, and the paper's 30.
CASES = {
    "cpu": [
        *((Sizes((nodes, nodes)), batch) for nodes in (64, 128) for batch in (4, 30)),
        (Sizes((256, 256)), 4),
        (Sizes((32, 32, 64), compression=2), 2),
        (Sizes((64, 64, 128), compression=2), 2),
    ],
    "cuda": [(Sizes((256, 256)), 30), (Sizes((256, 256, 256), compression=2), 1)],
    "smoke": [(Sizes((16, 16), modes=2), 2), (Sizes((8, 8, 8), modes=2, compression=2), 1)],
}


class Ours(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.encoder, self.decoder = Encoder(sizes), Decoder(sizes)

    def forward(self, field):
        return self.decoder(self.encoder(field), field.shape[2:])


def pointwise(weight, bias, dimension):
    layer = getattr(nn, f"Conv{dimension}d")(*weight.T.shape, 1, bias=bias is not None)
    layer.weight.data.copy_(weight.view_as(layer.weight))
    if bias is not None:
        layer.bias.data.copy_(bias)
    return layer


class PlainSpectralConv(nn.Module):
    """`weight` lies over (in, out, *wavenumber), which ascend, from 0 along the last axis."""

    def __init__(self, weight):
        super().__init__()
        self.weight = nn.Parameter(weight.contiguous())

    def forward(self, field):
        axes, (*counts, halved) = tuple(range(2, field.ndim)), self.weight.shape[2:]
        kept = [torch.arange(n, device=field.device) - n // 2 for n in counts]
        low = (
            ...,
            *torch.meshgrid(*kept, torch.arange(halved, device=field.device), indexing="ij"),
        )
        spectrum = torch.fft.rfftn(field, dim=axes)
        mixed = torch.zeros_like(spectrum)
        mixed[low] = torch.einsum("bi...,io...->bo...", spectrum[low], self.weight)
        # cuFFT's real transform is undefined unless the spectrum is Hermitian, as a line now is.
        lines = torch.fft.ifftn(mixed, dim=axes[:-1])
        lines[..., 0].imag.zero_()
        return torch.fft.irfft(lines, field.shape[-1])


def spectral_convolution(weight):
    if SpectralConv is None:
        return PlainSpectralConv(weight)
    width, _, *counts, halved = weight.shape
    layer = SpectralConv(width, width, (*counts, 2 * halved - 2), bias=False)
    layer.weight.tensor.data.copy_(weight)
    return layer


class PeerBlock(nn.Module):
    def __init__(self, block, dimension):
        super().__init__()
        # SpectralConv halves the last axis and we the first, so the peer's axes run backwards.
        weight = torch.complex(*block.spectral.weight.detach().unbind(-3))
        weight = weight.permute(-2, -1, *reversed(range(dimension)))
        self.spectral = spectral_convolution(weight)
        self.inner, self.outer, self.skip = (
            pointwise(layer.weight, layer.bias, dimension)
            for layer in (block.inner, block.outer, block.skip)
        )

    def forward(self, field):
        return gelu(self.outer(gelu(self.inner(self.spectral(field)))) + self.skip(field))


class Peer(nn.Module):
    """`ours`, layer by layer, as its paper describes it."""

    def __init__(self, ours, sizes):
        super().__init__()
        dimension = len(sizes.shape)

        def lift(layer):
            return pointwise(layer.weight[:, :-1], layer.weight[:, -1], dimension)

        def project(projection):
            yield pointwise(projection.first.weight, projection.first.bias, dimension)
            if projection.last:
                yield nn.GELU()
                yield pointwise(projection.last.weight, projection.last.bias, dimension)

        def upsample(upsampling):
            layer = getattr(nn, f"ConvTranspose{dimension}d")(sizes.width, sizes.width, 2, 2)
            kernel = upsampling.spread.weight.view(*[2] * dimension, sizes.width, sizes.width)
            layer.weight.data.copy_(kernel.permute(*reversed(range(kernel.ndim))))
            layer.bias.data.copy_(upsampling.bias)
            return layer

        layers = [lift(ours.encoder.lift)]
        for block in ours.encoder.blocks:
            layers += [PeerBlock(block, dimension), getattr(nn, f"AvgPool{dimension}d")(2)]
        layers += [*project(ours.encoder.projection), lift(ours.decoder.lift)]
        for block, upsampling in zip(ours.decoder.blocks, ours.decoder.upsamplings, strict=True):
            layers += [PeerBlock(block, dimension), upsample(upsampling)]
        self.layers = nn.Sequential(*layers, *project(ours.decoder.projection))
        axes = [torch.arange(1 - n, n, 2) / n for n in sizes.shape]
        positions = torch.stack(torch.meshgrid(axes, indexing="ij"))[None]
        self.register_buffer("positions", reverse_space(positions))

    def forward(self, field):
        positions = self.positions.expand(len(field), *self.positions.shape[1:])
        return self.layers(torch.cat([field, positions], 1))


def reverse_space(field):
    return field.permute(0, 1, *range(field.ndim - 1, 1, -1)).contiguous()


def compare(sizes, batch, device, repeats):
    """The median seconds of our step and of the peer's, and how far their outputs differ."""
    torch.manual_seed(0)
    ours = Ours(sizes)
    peer = Peer(ours, sizes).to(device)
    ours.to(device)
    field = torch.randn(batch, 1, *sizes.shape, device=device)
    backwards = reverse_space(field)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = reverse_space(peer(backwards))
        difference = ((ours(field) - expected).norm() / (expected - expected.mean()).norm()).item()
    if not difference < 1e-3:
        raise SystemExit(f"{sizes}: the two networks differ by {difference:.1e}")
    our_optimiser = Optimiser(ours, torch.float32)
    peer_optimiser = torch.optim.Adam(peer.parameters(), 1e-3, foreach=True)

    def our_step():
        mse_loss(ours(field), field).backward()
        our_optimiser.step(1e-3)

    def peer_step():
        mse_loss(peer(backwards), backwards).backward()
        peer_optimiser.step()
        peer_optimiser.zero_grad()

    def seconds(step):
        start = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    # In turns, so that a busy machine slows both alike. The first turn warms up.
    turns = [(seconds(our_step), seconds(peer_step)) for _ in range(repeats + 1)][1:]
    return *map(statistics.median, zip(*turns, strict=True)), difference


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--smoke", action="store_true", help="tiny grids, to try the script")
    args = parser.parse_args()
    process.tune()  # the allocator of the command line, for both networks
    torch.set_num_threads(args.threads)
    device = choose_device(args.device)
    if SpectralConv is None:
        print("neuraloperator cannot be imported, so the peer is plain PyTorch.")
    name = "neuraloperator" if SpectralConv else "plain PyTorch"
    print(f"| Grid | Batch | lvmodes, ms | {name}, ms | Ratio | Outputs differ by |")
    print("|---|---|---|---|---|---|")
    for sizes, batch in CASES["smoke" if args.smoke else device.type]:
        ours, peer, difference = compare(sizes, batch, device, args.repeats)
        grid = " x ".join(map(str, sizes.shape))
        times = f"{1e3 * ours:.0f} | {1e3 * peer:.0f} | {peer / ours:.1f}"
        print(f"| {grid} | {batch} | {times} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
