"""What is stored for the judge: each project's settings, its counts, and the examples that routers learn from."""
