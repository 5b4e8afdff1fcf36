"""The parts of a policy document. Each struct checks and normalises what it can see by itself."""
