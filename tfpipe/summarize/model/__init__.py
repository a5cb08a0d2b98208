"""The pointer-generator and its layers. They need no TensorFlow."""
