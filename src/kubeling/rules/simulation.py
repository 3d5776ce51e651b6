"""Where the simulation's own API is, on which the API server and the commands must agree.

Upstream: none.
"""

SIMULATION_PATH = "/kubeling/sim"
