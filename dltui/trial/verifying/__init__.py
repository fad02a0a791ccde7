"""The part of `dltui verify` that runs in the user's command: reading its loader into digests, and timing it."""
