"""Guarded rollouts: their life, their evidence and the test that judges it."""
