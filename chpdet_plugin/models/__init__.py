"""The network. Targets, losses and decoding are pure tensor functions; registered classes wire them up."""
