"""TorchRL's replay buffers."""
