"""A summariser over HTTP. It knows the model only as a function from articles to results."""
