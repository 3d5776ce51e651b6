"""How packets find pods: Services, host ports, policies, DNS, and the routes between nodes."""
