"""The detached process that owns trials, samples the system and writes the session.

Each viewer holds a connection, or *lease*, which closes however the viewer ends. If the engine dies, the fork server
ends the trial and clears the private folder that holds the engine's sockets.
"""
