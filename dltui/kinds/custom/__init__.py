"""The user's own code, named as FILE.py:NAME."""
