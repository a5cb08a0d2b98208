"""From a trained pointer-generator to text."""
