"""Muon for the weight matrices of linear layers, Adam for every other parameter.

A few hundred snapshots allow only a few thousand updates, and their variance spans several orders
of magnitude. Muon sets every singular value of a matrix's update to about one, so faint structures
are learnt as fast as strong ones.
"""

import math

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
# Adam's updates have an RMS near 0.2. Muon's are scaled to match, so one learning rate serves both.
UPDATE_RMS = 0.2
# The quintic of torch.optim.Muon, chosen for its slope at zero.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """U V' of the matrix U S V', roughly: five iterations bring S to between 0.5 and 1.3."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, dtype).T
    a, b, c = NEWTON_SCHULZ
    x = (matrix / torch.linalg.vector_norm(matrix).clamp(min=1e-30)).to(dtype)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimiser:
    """Updates a model's parameters from their gradients.

    torch's own Muon always multiplies in bfloat16, which most CPUs emulate, and its optimiser
    classes import the compiler: a second, which is longer than a dense autoencoder trains.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        matrices = {layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)}
        self._dtype = dtype
        self._matrices = [p for p in model.parameters() if p in matrices]
        self._others = [p for p in model.parameters() if p not in matrices]
        self._velocities = [torch.zeros_like(p) for p in self._matrices]
        self._means = [torch.zeros_like(p) for p in self._others]
        self._squares = [torch.zeros_like(p) for p in self._others]
        self._steps = [torch.zeros((), device=p.device) for p in self._others]

    def state(self) -> dict[str, Tensor]:
        """The live tensors that carry one step to the next; copy into them to resume."""
        tensors = self._velocities + self._means + self._squares + self._steps
        return {str(number): tensor for number, tensor in enumerate(tensors)}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, then clear them."""
        for weight, velocity in zip(self._matrices, self._velocities, strict=True):
            gradient = _take_gradient(weight)
            velocity.lerp_(gradient, 1 - MOMENTUM)
            update = orthogonalise(gradient.lerp_(velocity, MOMENTUM), self._dtype)
            weight.add_(update, alpha=-learning_rate * UPDATE_RMS * math.sqrt(max(weight.shape)))
        adam(
            list(self._others),
            [_take_gradient(p) for p in self._others],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=SQUARE_MOMENTUM,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-12,
            maximize=False,
        )


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient
