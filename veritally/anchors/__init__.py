"""Witnessing the decision chain's head in Bitcoin."""
