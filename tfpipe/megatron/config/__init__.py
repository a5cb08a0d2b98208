"""Megatron-Bridge's dataset configuration, as loaders."""
