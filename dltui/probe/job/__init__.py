"""Finding and naming the loaders of a user's job."""
