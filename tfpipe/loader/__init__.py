"""Order, batching and ranks, once, for every task."""
