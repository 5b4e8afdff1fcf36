"""A stand-in provider for the demo, which speaks every protocol. No model runs, and every answer in words says so."""

from routingplane.gateway.simulated.app import application

__all__ = ["application"]
