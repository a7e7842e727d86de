"""DIANO itself: encode to a coarse grid, solve an equation there, and decode."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from lvmodes.diano.baselines import ConvolutionalAutoencoder, DenseAutoencoder, UNet
from lvmodes.diano.coders import Decoder, Encoder, Sizes
from lvmodes.diano.coefficient import Coefficient
from lvmodes.diano.design import Design
from lvmodes.diano.layers import halved
from lvmodes.diano.model import Model, Prediction
from lvmodes.diano.poisson import PressurePoisson
from lvmodes.diano.spectral import SpectralWeights
from lvmodes.diano.stencils import FEWEST_NODES
from lvmodes.diano.transport import Transport
from lvmodes.errors import UsageError
from lvmodes.fields import AXES

# In a training pass: of the fields with their coordinates, and of each block's spectrum.
_FIELD_COPIES = 4
_SPECTRUM_COPIES = 5


def build(design: Design, shape: Sequence[int], channels: int) -> Model:
    """The untrained model of a completed `design`, for `channels` input fields on `shape`."""
    if design.model == "diano":
        return Diano(design, shape, channels)
    if design.rank:
        return DenseAutoencoder(shape, channels, design.rank)
    return {"cnn-ae": ConvolutionalAutoencoder, "cno": UNet}[design.model](shape, channels)


class Diano(Model):
    """With `fuse`, each velocity component has its own encoder; else one takes all the fields."""

    compression: int

    def __init__(self, design: Design, shape: Sequence[int], channels: int) -> None:
        super().__init__()
        assert design.fourier_modes and design.compression and design.width
        self._design, self.compression = design, design.compression
        encoders = channels if design.task == "fuse" else 1
        sizes = Sizes(
            tuple(shape),
            channels // encoders,
            design.fourier_modes,
            design.compression,
            design.width,
            AXES.index(design.collapse) if design.collapse else None,
        )
        self.encoders = nn.ModuleList(Encoder(sizes) for _ in range(encoders))
        self.decoder = Decoder(sizes)
        self.solver = _solver(design, len(shape))
        hidden = (encoders + 1) * design.width * (3 if sizes.halvings else 8)
        spectra = sum(m.weight.numel() for m in self.modules() if isinstance(m, SpectralWeights))
        self.values_per_node = (
            hidden
            + _FIELD_COPIES * (channels + encoders * (len(shape) + 1))
            + _SPECTRUM_COPIES * spectra // (design.width * math.prod(shape))
        )
        self.require_room(shape)

    def require_room(self, shape: Sequence[int]) -> None:
        """Refuse a grid that leaves the solver too few latent nodes."""
        coarse = dict(zip(AXES, halved(shape, self.decoder.sizes.halvings), strict=False))
        fewest = FEWEST_NODES if self.solver else 1
        for axis in _active_axes(self._design, len(shape)):
            if coarse[axis] < fewest:
                raise UsageError(
                    f"--compression {self.compression} leaves {coarse[axis]} latent nodes along "
                    f"{axis}, and the solver needs {fewest}. Compress less, or use a finer grid."
                )

    def predict(self, inputs: Tensor, mask: Tensor, steps: Tensor) -> Prediction:
        parts = zip(self.encoders, inputs.chunk(len(self.encoders), 1), strict=True)
        encoded = solved = torch.cat([encoder(part) for encoder, part in parts], 1)
        if isinstance(self.solver, Transport):
            solved = self.solver(encoded, steps)
        elif isinstance(self.solver, PressurePoisson):
            solved = self.solver(encoded, self.latent_mask(mask))[:, None]
        elif self._design.task == "fuse":
            solved = encoded.sum(1, keepdim=True)
        return Prediction(encoded, solved, self.decoder(solved, inputs.shape[2:]))

    @torch.no_grad()
    def orient(self, batches: Iterable[Tensor]) -> None:
        """Give each latent the sign of its field in `batches`, so that vortices turn the right way.

        Training leaves the sign to chance. The equation is linear, so no output changes.
        """
        encoder, lift = self.encoders[0], self.decoder.lift
        if self._design.task == "fuse" or not isinstance(lift, nn.Linear):
            return
        assert isinstance(encoder, Encoder) and encoder.projection.last
        agreement = lift.weight.new_zeros(encoder.sizes.channels)
        for inputs in batches:
            latent, space = encoder(inputs), tuple(range(2, inputs.ndim))
            coarse = nn.functional.interpolate(inputs, latent.shape[2:], mode="area")
            agreement += (latent * (coarse - coarse.mean(space, keepdim=True))).sum((0, *space))
        signs = torch.where(agreement < 0, -1.0, 1.0)
        encoder.projection.last.weight.mul_(signs[:, None])
        encoder.projection.last.bias.mul_(signs)
        lift.weight[:, :-1] *= signs

    def latent_mask(self, mask: Tensor) -> Tensor:
        """A latent node is fluid if any of its nodes is, so that no thin vessel is lost."""
        pool = nn.functional.max_pool3d if mask.ndim == 4 else nn.functional.max_pool2d
        return pool(mask[:, None].float(), self.compression, ceil_mode=True)[:, 0] > 0

    def coefficients(self) -> dict[str, float | list[float]]:
        """The present values of those that the equation has."""
        found = {
            f"latent_{name}": part().tolist()
            for name, part in (self.solver.named_children() if self.solver else ())
            if isinstance(part, Coefficient) and getattr(self._design, f"latent_{name}") is not None
        }
        if "latent_velocity" in found:
            dimension = len(self.decoder.sizes.shape)
            active = _active_axes(self._design, dimension)
            speeds = zip(self._design.latent_axes(dimension), found["latent_velocity"], strict=True)
            found["latent_velocity"] = [speed * (axis in active) for axis, speed in speeds]
        return found


def _active_axes(design: Design, dimension: int) -> list[str]:
    return [design.line] if design.line else design.latent_axes(dimension)


def _solver(design: Design, dimension: int) -> Transport | PressurePoisson | None:
    learn, axes = design.learn or (), design.latent_axes(dimension)
    if design.latent_density:
        return PressurePoisson(design.latent_density, design.sweeps or 1, learn=learn)
    if design.latent_dt:
        return Transport(
            design.latent_velocity or [0.0] * len(axes),
            design.latent_viscosity or 0.0,
            design.latent_dt,
            axes=[axes.index(axis) for axis in _active_axes(design, dimension)],
            periodic=design.boundary == "periodic",
            learn=learn,
        )
    return None
