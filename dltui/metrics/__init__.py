"""`dltui metrics`. It reads /proc and the logs of running sessions, and talks to no job and no engine."""
