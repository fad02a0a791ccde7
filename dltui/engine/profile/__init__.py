"""Sessions in which dltui runs the loader itself: the dashboard, bench and tune."""
