"""The command line: a thin layer that imports TensorFlow only inside its commands."""
