"""A plan is an order, which says what records come next, and a batcher, which cuts them into batches."""
