"""Sessions that watch a user's command."""
