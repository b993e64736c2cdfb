"""One loop that trains every model, and the validation rows that can stop it."""
