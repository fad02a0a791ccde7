"""Following the loading of one sample step by step, to see what it reads and which of its results recur."""
