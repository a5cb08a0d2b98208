"""TensorBoard profiles, and what can be read from them."""
