"""The autoencoders, on tensors. docs/autoencoders.md defines them."""
