"""What the frameworks that are hooked in this process have said of their frames."""

from __future__ import annotations

fetchers: dict[str, str] = {}
"""The modules that call the user's loading code, each with the name by which it calls the collate function."""
background_loaders: set[str] = set()
"""The modules of loaders whose workers or threads are sampled in place of the consumer that waits for them."""
