"""A model that scores a share of the gateway's answers, and the examples that routers learn from."""
