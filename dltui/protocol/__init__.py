"""Every message between dltui's processes and every line of a session, declared once. Standard library only."""
