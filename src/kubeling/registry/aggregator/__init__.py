"""Extension servers: the groups that APIServices delegate."""
