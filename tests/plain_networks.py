"""The paper's four models from PyTorch's usual layers, on whole (n, field, *space) snapshots."""

import math
from itertools import pairwise

import torch
from torch import nn

from lvmodes.autoencoders import convolutional as ours
from lvmodes.training.shares import Noise, Share
from lvmodes.training.team import ALONE


class PlainDense(nn.Module):
    def __init__(self, training, rank, nonlinear):
        super().__init__()
        values, self.offset = training[0].numel(), 2.0 * nonlinear
        self.encoder = nn.Sequential(
            nn.Flatten(),
            nn.Linear(values, rank, bias=False),
            nn.BatchNorm1d(rank),
            nn.LeakyReLU(0.3) if nonlinear else nn.Identity(),
        )
        nn.init.constant_(self.encoder[2].bias, self.offset)
        self.decoder = nn.Linear(rank, values)
        # The default would start the output at a thousand times the energy of the data.
        nn.init.normal_(self.decoder.weight, std=values**-0.5)
        nn.init.zeros_(self.decoder.bias)

    def forward(self, snapshots):
        rebuilt = self.decoder(self.encoder(snapshots) - self.offset)
        return nn.functional.mse_loss(rebuilt, snapshots.flatten(1), reduction="sum") / len(rebuilt)


class PlainConvolutional(nn.Module):
    """Every side of the grid is a multiple of 8."""

    def __init__(self, training, rank, beta):
        super().__init__()
        _, fields, *shape = training.shape
        d, self.rank, self.beta = len(shape), rank, beta
        convolution, transposed, norm = (
            getattr(nn, f"{kind}{d}d") for kind in ("Conv", "ConvTranspose", "BatchNorm")
        )
        inwards = (fields, *ours.ENCODER_CHANNELS[d])
        outwards = (*reversed(ours.DECODER_CHANNELS[d]), fields)
        coarse = [side // 8 for side in shape]
        self.encoder = nn.Sequential()
        for a, b in pairwise(inwards):
            self.encoder.extend([convolution(a, b, 2, 2, bias=False), norm(b), activation()])
        self.encoder.extend([nn.Flatten(), nn.Linear(math.prod(coarse) * inwards[-1], 2 * rank)])
        self.decoder = nn.Sequential(
            nn.Linear(rank, math.prod(coarse) * outwards[0]), nn.Unflatten(1, (-1, *coarse))
        )
        for a, b in pairwise(outwards):
            self.decoder.extend([norm(a), activation(), transposed(a, b, 2, 2, bias=False)])
        self.decoder[-1].weight.data *= 0.1
        typical = training.square().mean().sqrt()
        relative = training.square().mean(dim=(0, 1)).sqrt() / typical
        self.register_buffer("input_gain", (relative > 0) / (relative + 0.1).sqrt() / typical)
        self.register_buffer("output_gain", relative.sqrt() * typical)

    def posterior(self, snapshots):
        gain = 8 / math.sqrt(self.encoder[-1].in_features)
        return (gain * self.encoder(snapshots * self.input_gain)).chunk(2, dim=1)

    def forward(self, snapshots):
        if self.training:
            snapshots = ours.blend(
                snapshots, Noise(torch.default_generator, Share.of(len(snapshots), ALONE))
            )
        (codes, log_variance), penalty = self.posterior(snapshots), 0
        if self.training and self.beta:
            log_variance = log_variance + ours.FIRST_LOG_VARIANCE
            penalty = self.beta * ours.divergence(codes, log_variance).mean()
            codes = codes + (log_variance / 2).exp() * torch.randn_like(codes)
        rebuilt = self.decoder(codes) * self.output_gain
        return nn.functional.mse_loss(rebuilt, snapshots, reduction="sum") / len(codes) + penalty


def activation():
    return nn.LeakyReLU(ours.LEAK, inplace=True)
