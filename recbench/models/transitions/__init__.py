"""Next-item models that count which items follow which."""
