"""The dashboard. It draws snapshots and sends commands, and never measures.

Its CPU time is taken from the job. So once a trial has been measured for a while (`Node.is_calm`), it reads every two
seconds and works out findings every five. A key press wakes it and the engine.
"""
