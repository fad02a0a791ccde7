"""Finding and naming the DataLoaders of a user's job."""
