"""From paths and bytes to records in Python. It knows nothing of order, caches, tasks or TensorFlow."""
