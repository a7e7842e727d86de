"""What DIANO and its baselines have in common."""

from typing import NamedTuple

from torch import Tensor, nn

from lvmodes.training.shares import Noise


class Prediction(NamedTuple):
    encoded: Tensor  # (batch, channel, *coarse space), before the equation
    solved: Tensor  # after it: what the decoder gets
    output: Tensor  # (batch, field, *space)


class Model(nn.Module):
    """Maps scaled fields (batch, field, *space) to scaled fields, through a latent space."""

    compression: int | None  # nodes to a latent node, along each axis; None if it is no grid
    centred = True  # a latent node lies at the centre of those nodes, else on the first of them
    values_per_node: int  # about how many numbers one example's training pass holds

    def predict(self, inputs: Tensor, mask: Tensor, steps: Tensor) -> Prediction:
        """`mask` is (batch, *space). `steps` (batch,) counts the snapshots to march ahead."""
        raise NotImplementedError

    def forward(
        self,
        inputs: Tensor,
        mask: Tensor,
        steps: Tensor,
        targets: Tensor,
        noise: Noise | None,
    ) -> Tensor:
        """The training loss: the mean squared error over the whole grid."""
        return nn.functional.mse_loss(self.predict(inputs, mask, steps).output, targets)
