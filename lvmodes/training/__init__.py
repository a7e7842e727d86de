"""The one training loop, with its devices, batches, optimiser and checkpoints."""
