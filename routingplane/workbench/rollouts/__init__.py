"""The admin pages of rollouts."""
