"""The two lectures, retold with figures and numbers that the library computes."""
