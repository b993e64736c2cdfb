"""Models that PyTorch trains. Their files import it only inside functions."""
