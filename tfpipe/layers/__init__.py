"""The parts of our Keras models: a class in each file."""
