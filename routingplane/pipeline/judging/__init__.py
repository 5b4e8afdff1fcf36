"""The judge outside the gateway: its settings and cap, the writing of its results, and the report on them."""
