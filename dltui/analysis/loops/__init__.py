"""Where the time goes in a loop that has no known loader, from its stacks. The user's names count for nothing."""
