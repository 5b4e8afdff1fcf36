"""Conversations, and the prompt caches that providers keep of them. Losing any of this costs only cache hits."""
