"""Megatron's indexed datasets, its order, and Megatron-Bridge's configuration."""
