"""What runs inside a measured process. Standard library only; it drops figures rather than wait."""
