"""How a provider is reached: its address, its credentials, HTTP, and what is peculiar to its vendor."""
