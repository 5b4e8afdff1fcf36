"""The judge at work. It scores a sample of the gateway's answers after they have gone, from memory."""
